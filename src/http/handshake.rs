//! Logs why TLS handshakes fail, and what to do about it.
//!
//! Anyone who can reach a listener can fail a handshake, so the log is bounded. Each cause has an
//! allowance of its own and a peer takes only one line of it, so a noisy cause does not hide the
//! other causes, and a noisy peer does not hide the other peers.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::rustls::{CertificateError, Error, InvalidMessage, PeerIncompatible};
use tracing::warn;

const PERIOD: Duration = Duration::from_secs(60);
const PEERS_PER_PERIOD: usize = 5;

static ALLOWANCES: Mutex<BTreeMap<HandshakeFault, LogAllowance>> = Mutex::new(BTreeMap::new());

/// Waits for the peer's first byte, and leaves it unread. It is false for a peer that hangs up
/// first, as a load balancer's probe does; such a failure is not worth a line.
pub async fn begins(socket: &TcpStream) -> bool {
    matches!(socket.peek(&mut [0]).await, Ok(1))
}

/// Logs the failure of a handshake that `peer` began, unless its cause has used up its allowance.
pub fn log_failure(listener: SocketAddr, peer: &str, error: &io::Error) {
    let (fault, now) = (HandshakeFault::of(error), Instant::now());
    let taken = ALLOWANCES.lock().entry(fault).or_default().take(peer, now);
    if let Some(unlogged) = taken {
        warn!(%peer, %listener, %error, unlogged, "TLS handshake failed: {}", fault.advice());
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum HandshakeFault {
    NotTls,
    OldProtocol,
    NoCommonCipher,
    Version1Certificate,
    UnknownAuthority,
    CertificateOutOfDate,
    BadCertificate,
    RefusedByPeer,
    HungUp,
    TimedOut,
    Other,
}

impl HandshakeFault {
    fn of(error: &io::Error) -> Self {
        use PeerIncompatible::*;
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            None if error.kind() == io::ErrorKind::TimedOut => Self::TimedOut,
            None => Self::HungUp,
            Some(Error::InvalidMessage(InvalidMessage::InvalidContentType)) => Self::NotTls,
            // Signature algorithms came with TLS 1.2, and rustls asks for them before it looks at
            // the version.
            Some(Error::PeerIncompatible(
                Tls12NotOffered | Tls12NotOfferedOrEnabled | SignatureAlgorithmsExtensionRequired,
            )) => Self::OldProtocol,
            Some(Error::PeerIncompatible(NoCipherSuitesInCommon | NoKxGroupsInCommon)) => {
                Self::NoCommonCipher
            }
            Some(Error::InvalidCertificate(error)) => Self::of_certificate(error),
            Some(Error::AlertReceived(_)) => Self::RefusedByPeer,
            Some(_) => Self::Other,
        }
    }

    fn of_certificate(error: &CertificateError) -> Self {
        use CertificateError::*;
        match error {
            UnknownIssuer => Self::UnknownAuthority,
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
                Self::CertificateOutOfDate
            }
            // rustls does not export the type of this error, so only its name identifies it.
            Other(inner) if format!("{inner:?}").contains("UnsupportedCertVersion") => {
                Self::Version1Certificate
            }
            _ => Self::BadCertificate,
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::NotTls => {
                "the peer sent plain HTTP, or something else that is not TLS. Use https:// in its \
                 URL, or point it at a listener without a certificate"
            }
            Self::OldProtocol => {
                "the peer offers only TLS 1.0 or 1.1, or names no signature algorithms. Turn on \
                 TLS 1.2 or 1.3 in the device, or put a proxy that speaks its version in front"
            }
            Self::NoCommonCipher => {
                "the peer offers no usable cipher suite, as with a device that has only CBC \
                 suites. Turn on ECDHE with AES-GCM or ChaCha20 for the server key's type (RSA or \
                 ECDSA) in the device, or put a proxy that speaks its suites in front"
            }
            Self::Version1Certificate => {
                "the client certificate is X.509 version 1. Issue it again as version 3: give \
                 `openssl x509 -req` an -extfile that holds extendedKeyUsage=clientAuth"
            }
            Self::UnknownAuthority => {
                "the client certificate is not from an authority in client_ca. Add its authority \
                 there, or have the device send its intermediate certificates too"
            }
            Self::CertificateOutOfDate => {
                "the client certificate has expired or is not valid yet. Renew it, or correct \
                 this machine's clock"
            }
            Self::BadCertificate => {
                "the client certificate is not valid. Issue one for clientAuth from an authority \
                 in client_ca"
            }
            Self::RefusedByPeer => {
                "the peer refused to go on. Check that it trusts the server's certificate, uses a \
                 name in it, and has the right time"
            }
            Self::HungUp => {
                "the peer hung up part of the way through. Check its link, and that it trusts the \
                 server's certificate"
            }
            Self::TimedOut => "the peer did not finish in time. Check its link",
            Self::Other => "the peer's TLS is faulty or not supported; the error says how",
        }
    }
}

/// The lines that one cause has had in the current period.
#[derive(Default)]
struct LogAllowance {
    ends: Option<Instant>,
    peers: Vec<String>,
    unlogged: u64,
}

impl LogAllowance {
    /// If `peer` may have a line, returns how many failures had none since the last line.
    fn take(&mut self, peer: &str, now: Instant) -> Option<u64> {
        if self.ends.is_none_or(|ends| now >= ends) {
            self.ends = Some(now + PERIOD);
            self.peers.clear();
        }
        if self.peers.len() == PEERS_PER_PERIOD || self.peers.iter().any(|seen| seen == peer) {
            self.unlogged += 1;
            return None;
        }
        self.peers.push(peer.into());
        Some(std::mem::take(&mut self.unlogged))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_logs_a_few_peers_once_each_and_counts_the_rest() {
        let (mut allowance, start) = (LogAllowance::default(), Instant::now());
        let taken =
            ["a", "a", "a", "b", "c", "d", "e", "f"].map(|peer| allowance.take(peer, start));
        assert_eq!(taken, [Some(0), None, None, Some(2), Some(0), Some(0), Some(0), None]);
        assert_eq!(allowance.take("g", start + PERIOD / 2), None);
        assert_eq!(allowance.take("a", start + PERIOD), Some(2));
    }
}
