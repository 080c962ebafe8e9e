# A private MIT KDC, and the settings that make HDFS secure.
# shellcheck shell=bash disable=SC2154 # `cluster` sets the shared variables.

readonly REALM=METERGATE.TEST
readonly SERVICE_PRINCIPAL=hdfs/localhost@$REALM

# Points one of MIT's programs at D's files instead of those in /etc. Debian installs them in sbin.
in_realm=(env KRB5_CONFIG="$dir/krb5.conf" KRB5_KDC_PROFILE="$dir/kdc/kdc.conf" PATH="$PATH:/usr/sbin")

kerberos_core_settings() {
    # The default auth_to_local rule maps each principal of the realm to its first component.
    echo "hadoop.security.authentication=kerberos"
}

kerberos_hdfs_settings() {
    local role
    for role in namenode datanode; do
        echo "dfs.$role.kerberos.principal=$SERVICE_PRINCIPAL"
        echo "dfs.$role.keytab.file=$dir/kdc/hdfs.keytab"
    done
    echo "dfs.web.authentication.kerberos.principal=HTTP/localhost@$REALM"
    echo "dfs.web.authentication.kerberos.keytab=$dir/kdc/hdfs.keytab"
    echo "dfs.namenode.kerberos.internal.spnego.principal=*"
    echo "dfs.block.access.token.enable=true"
    echo "dfs.data.transfer.protection=authentication"
    # Waives only HTTPS for the web servers. Data transfer still demands SASL.
    echo "ignore.secure.ports.for.testing=true"
}

write_realm_config() {
    cat >"$dir/krb5.conf" <<END
[libdefaults]
    default_realm = $REALM
    default_ccache_name = FILE:$dir/krb5cc
    dns_lookup_kdc = false
    dns_lookup_realm = false
    dns_canonicalize_hostname = false
    qualify_shortname = ""
    rdns = false
    # TCP, so that a dead KDC is noticed at once.
    udp_preference_limit = 1

[realms]
    $REALM = {
        kdc = $(address kdc)
    }

[domain_realm]
    localhost = $REALM
END
    cat >"$dir/kdc/kdc.conf" <<END
[kdcdefaults]
    kdc_listen = $(address kdc)
    kdc_tcp_listen = $(address kdc)

[realms]
    $REALM = {
        database_name = $dir/kdc/principal
        key_stash_file = $dir/kdc/stash
        acl_file = $dir/kdc/acl
        max_life = 1d
    }

[logging]
    default = STDERR
END
}

kadmin() { "${in_realm[@]}" kadmin.local -r "$REALM" -p admin "$@"; }

create_realm() {
    local name
    rm -f "$dir"/kdc/{principal*,stash,hdfs.keytab} "$dir/metergate.keytab"
    "${in_realm[@]}" kdb5_util -r "$REALM" -P "$(head -c 18 /dev/urandom | base64)" create -s || return
    # fsck names the web server by either form of its address.
    for name in hdfs/localhost HTTP/localhost HTTP/127.0.0.1; do
        kadmin addprinc -randkey "$name" && kadmin ktadd -k "$dir/kdc/hdfs.keytab" "$name" || return
    done
    kadmin addprinc -randkey metergate && kadmin ktadd -k "$dir/metergate.keytab" metergate
}

prepare_realm() {
    local seconds=${TICKET_SECONDS:-600}
    is_count "$seconds" || die "TICKET_SECONDS needs a positive number"
    mkdir -p "$dir/kdc"
    write_realm_config
    if [[ ! -f $dir/metergate.keytab ]]; then
        create_realm &>"$dir/logs/realm.log" || fail realm "could not be created"
    fi
    # The daemons keep long tickets, so a test of expiry tests the client alone.
    kadmin modprinc -maxlife "$seconds seconds" metergate &>>"$dir/logs/realm.log" ||
        fail realm "did not take the ticket lifetime"
}

launch_kdc() { launch kdc "${in_realm[@]}" krb5kdc -n -r "$REALM"; }
