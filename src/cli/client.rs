//! How commands reach a gateway over HTTP.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use metergate::access::tls;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

#[derive(clap::Args)]
pub struct Credentials {
    /// A file whose first token is sent; or set METERGATE_TOKEN to the token itself
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Trust these PEM certificates in place of the public authorities
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

impl Credentials {
    /// The value of an `Authorization` header.
    pub fn authorization(&self) -> Result<Option<String>> {
        let token = match &self.token_file {
            Some(path) => Some(metergate::access::first_token(path).map_err(anyhow::Error::msg)?),
            None => std::env::var("METERGATE_TOKEN").ok(),
        };
        Ok(token.map(|token| format!("Bearer {}", token.trim())))
    }

    pub fn agent(&self, timeout: Duration) -> Result<Agent> {
        let mut secure = TlsConfig::builder();
        if let Some(path) = &self.ca_file {
            let trusted =
                tls::certificates(path).map_err(anyhow::Error::msg).context("--ca-file")?;
            secure = secure.root_certs(RootCerts::from(
                trusted.iter().map(|der| Certificate::from_der(der).to_owned()),
            ));
        }
        let config = Agent::config_builder()
            .tls_config(secure.build())
            .http_status_as_error(false)
            .proxy(None);
        let config = config.max_redirects(0).timeout_connect(Some(Duration::from_secs(10)));
        Ok(config.timeout_global(Some(timeout)).build().into())
    }
}
