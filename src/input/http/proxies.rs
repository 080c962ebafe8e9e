//! Finds the true sender of a request that came through trusted proxies.

use std::net::{IpAddr, SocketAddr};

use hyper::HeaderMap;
use ipnet::IpNet;

pub struct TrustedProxies(pub Vec<IpNet>);

impl TrustedProxies {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address.to_canonical()))
    }

    /// Each proxy appends its client's address, so the list can be believed from the right up to the
    /// first entry that is not a trusted proxy. The sender may have made up whatever is left of it,
    /// so there is no answer if that entry is not an address.
    pub fn sender(&self, headers: &HeaderMap) -> Option<IpAddr> {
        let lists = headers.get_all("x-forwarded-for").into_iter().rev();
        let entries = lists.flat_map(|list| list.as_bytes().rsplit(|&byte| byte == b','));
        let entries = entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty());
        entries.map_while(address).find(|&address| !self.contains(address))
    }
}

/// Some proxies add the port, or put an IPv6 address in brackets.
fn address(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?;
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    let address = bare.parse().or_else(|_| text.parse().map(|with: SocketAddr| with.ip()));
    address.ok().map(|address: IpAddr| address.to_canonical())
}
