//! TLS listeners and client certificates.

use std::fs;
use std::io::{self, BufReader};
use std::net::TcpStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::access::{TOKEN, bearer, site_with_tokens};
use crate::support::http::{self, Connection, Reply, request};
use crate::support::{FRAME, FRAME_PATH, Gateway, Site, eventually};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, common_name: &str, names: &[&str]) -> (rcgen::Certificate, KeyPair) {
        let mut params =
            CertificateParams::new(names.iter().map(|&name| name.into()).collect::<Vec<_>>())
                .unwrap();
        params.distinguished_name.push(DnType::CommonName, common_name);
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    fn install(&self, site: &Site) {
        let (certificate, key) = self.issue("gateway", &["localhost", "127.0.0.1"]);
        fs::write(site.path("server.pem"), certificate.pem()).unwrap();
        fs::write(site.path("server.key"), key.serialize_pem()).unwrap();
        fs::write(site.path("ca.pem"), self.0.pem()).unwrap();
    }

    fn ask(
        &self,
        gateway: &Gateway,
        client: Option<(rcgen::Certificate, KeyPair)>,
        request: &[u8],
    ) -> io::Result<Reply> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(metergate::access::tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let config = match client {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
                builder.with_client_auth_cert(vec![certificate.der().clone()], key).unwrap()
            }
        };
        let session =
            ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(gateway.address(" listener="))?;
        Connection(BufReader::new(StreamOwned::new(session, socket))).ask(request)
    }
}

const LISTENER: &str =
    "[[listener]]\naddress = '127.0.0.1:0'\ncertificate = 'server.pem'\nkey = 'server.key'\n";

#[test]
fn a_client_certificate_limits_the_source_beside_a_plain_listener() {
    let site =
        site_with_tokens(&format!("{LISTENER}client_ca = 'ca.pem'"), &format!("{TOKEN} 210145 b"));
    let authority = Authority::new();
    authority.install(&site);
    let gateway = site.start();
    let body = ["a", "b", "c"].map(|id| format!("{id},2013-04-26T00:00:00,1\n")).concat();
    let meter = || Some(authority.issue("a", &["b"]));
    let with_token = |body| request("POST /raw-data", &bearer(TOKEN), body);
    assert_eq!(authority.ask(&gateway, meter(), &http::post(&body)).unwrap().json()["accepted"], 2);
    assert_eq!(
        authority.ask(&gateway, meter(), &with_token(&*body)).unwrap().json()["accepted"],
        1
    );
    assert_eq!(authority.ask(&gateway, None, &http::post(FRAME)).unwrap().status, 401);
    assert!(
        authority
            .ask(&gateway, Some(Authority::new().issue("c", &[])), &http::post(&body))
            .is_err()
    );
    assert_eq!(authority.ask(&gateway, None, &with_token(FRAME)).unwrap().status, 200);
    assert_eq!(http::ask(gateway.listen, with_token(FRAME)).status, 200);
    gateway.flush();
    let lines = ["a/20130426/raw.dat", "b/20130426/raw.dat", "c/20130426/raw.dat", FRAME_PATH];
    assert_eq!(lines.map(|path| site.read(path).lines().count()), [1, 2, 0, 2]);
    assert_eq!(gateway.status()["failed_handshakes"], 1);
}

#[test]
fn sighup_takes_a_new_certificate_and_keeps_the_old_over_a_mismatch() {
    let site = Site::new(&format!(
        "admin_certificate = 'server.pem'\nadmin_key = 'server.key'\n{LISTENER}"
    ));
    let (old, new) = (Authority::new(), Authority::new());
    old.install(&site);
    let gateway = site.start();
    let trusted =
        || [&old, &new].map(|authority| authority.ask(&gateway, None, &http::post(FRAME)).is_ok());
    fs::write(site.path("server.key"), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    gateway.signal(Signal::HUP);
    eventually("it says why", 10, || gateway.log().matches("do not go together").count() == 2);
    assert_eq!(trusted(), [true, false]);
    new.install(&site);
    gateway.signal(Signal::HUP);
    eventually("it reloads", 10, || gateway.log().matches("reloaded certificate").count() == 2);
    assert_eq!(trusted(), [false, true]);
    let status =
        site.run(&["status", "--admin-listen", &gateway.admin.to_string(), "--ca-file", "ca.pem"]);
    assert!(status.contains("2 accepted"), "{status}");
}
