# Ports and Hadoop's configuration files.
# shellcheck shell=bash disable=SC2154 # `cluster` sets the shared variables.

readonly NAMESERVICE=metergate-test
readonly MAX_DATANODES=13
# Three ports each for the KDC, two NameNodes and the DataNodes.
readonly PORTS_PER_CLUSTER=$((3 * (3 + MAX_DATANODES)))
readonly LOWEST_PORT=10240

overrides=()

namenodes() {
    echo nn1
    if $ha; then echo nn2; fi
}

# address DAEMON [rpc|http|data]
address() {
    local slot=0 offset=0
    case $1 in
        nn*) slot=${1#nn} ;;
        dn*) slot=$((2 + ${1#dn})) ;;
    esac
    case ${2-} in
        http) offset=1 ;;
        data) offset=2 ;;
    esac
    echo "127.0.0.1:$((first_port + 3 * slot + offset))"
}

url() {
    if $ha; then echo "hdfs://$NAMESERVICE"; else echo "hdfs://$(address nn1)"; fi
}

# Stays below the ephemeral range, where no outgoing connection can take a dead daemon's port. A link in the
# cache keeps other clusters off the ports for as long as D exists, even while nothing listens on them.
claim_ports() {
    local ephemeral lock block port hex
    local -A busy=()
    ephemeral=$(cut -f1 /proc/sys/net/ipv4/ip_local_port_range)
    mkdir -p "$cache/ports"
    exec {lock}>"$cache/ports.lock"
    flock "$lock"
    while read -r hex; do
        busy[$((16#$hex))]=1
    done < <(awk 'FNR > 1 { sub(/.*:/, "", $2); print $2 }' /proc/net/tcp* /proc/net/udp*)
    for block in $(seq "$LOWEST_PORT" "$PORTS_PER_CLUSTER" $((ephemeral - PORTS_PER_CLUSTER)) | shuf); do
        if [[ -e $cache/ports/$block && $(<"$cache/ports/$block") == "$block" ]]; then continue; fi
        for ((port = block; port < block + PORTS_PER_CLUSTER; port++)); do
            if [[ -n ${busy[$port]-} ]]; then continue 2; fi
        done
        first_port=$block
        echo "$block" >"$dir/first-port"
        ln -sfn "$dir/first-port" "$cache/ports/$block"
        exec {lock}>&-
        return
    done
    die "no $PORTS_PER_CLUSTER free ports in a row from $LOWEST_PORT to $ephemeral"
}

core_settings() {
    echo "fs.defaultFS=$(url)"
    if $kerberos; then kerberos_core_settings; fi
}

hdfs_settings() {
    local name
    echo "dfs.replication=$((datanodes < 3 ? datanodes : 3))"
    echo "dfs.datanode.hostname=127.0.0.1"
    echo "dfs.namenode.safemode.extension=0"
    # A DataNode is dead after 2 rechecks and 10 heartbeats: 630 s, as by default.
    echo "dfs.heartbeat.interval=1"
    echo "dfs.namenode.heartbeat.recheck-interval=310000"
    if $ha; then
        echo "dfs.nameservices=$NAMESERVICE"
        echo "dfs.ha.namenodes.$NAMESERVICE=nn1,nn2"
        for name in nn1 nn2; do
            echo "dfs.namenode.rpc-address.$NAMESERVICE.$name=$(address "$name")"
            echo "dfs.namenode.http-address.$NAMESERVICE.$name=$(address "$name" http)"
        done
        echo "dfs.namenode.shared.edits.dir=file://$dir/data/edits"
        echo "dfs.client.failover.proxy.provider.$NAMESERVICE=$HDFS.server.namenode.ha.ConfiguredFailoverProxyProvider"
        # `haadmin -failover` refuses to run without a method.
        echo "dfs.ha.fencing.methods=shell(true)"
    else
        echo "dfs.namenode.http-address=$(address nn1 http)"
    fi
    if $kerberos; then kerberos_hdfs_settings; fi
}

# Turns KEY=VALUE lines into a site file. The overrides come last, so they win.
site_xml() {
    echo '<?xml version="1.0" encoding="UTF-8"?>'
    echo '<configuration>'
    { cat && printf '%s\n' "${overrides[@]}"; } | sed -E '/^$/d; s/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g
        s|^([^=]*)=(.*)|  <property><name>\1</name><value>\2</value></property>|'
    echo '</configuration>'
}

write_config() {
    core_settings | site_xml >"$dir/conf/core-site.xml"
    hdfs_settings | site_xml >"$dir/conf/hdfs-site.xml"
    # The jars carry no web pages, but the HTTP servers, which fsck needs, insist on their folders.
    mkdir -p "$dir"/resources/webapps/{hdfs,datanode,static}
}
