//! HTTP by hand, so that a test decides every byte.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

pub struct Connection<S = TcpStream>(pub BufReader<S>);

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(Duration::from_secs(600)))?;
        socket.set_nodelay(true)?;
        Ok(Self(BufReader::new(socket)))
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    pub fn ask(&mut self, request: impl AsRef<[u8]>) -> io::Result<Reply> {
        self.send(request)?;
        self.reply()
    }

    pub fn reply(&mut self) -> io::Result<Reply> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &self.line()?.to_lowercase();
        }
        let mut body = Vec::new();
        if head.contains("transfer-encoding: chunked") {
            loop {
                let len = usize::from_str_radix(self.line()?.trim(), 16).unwrap();
                body.extend(&self.bytes(len + 2)?[..len]);
                if len == 0 {
                    break;
                }
            }
        } else if let Some(len) = head.lines().find_map(|line| line.strip_prefix("content-length:"))
        {
            body = self.bytes(len.trim().parse().unwrap())?;
        }
        Ok(Reply {
            status: head[9..12].parse().unwrap(),
            head,
            body: String::from_utf8(body).unwrap(),
        })
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line),
        }
    }

    fn bytes(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}

/// `target` is a method and a path. Each of `headers` ends with CRLF.
pub fn request(target: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let head = format!(
        "{target} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

pub fn post(body: impl AsRef<[u8]>) -> Vec<u8> {
    request("POST /raw-data", "", body)
}

#[track_caller]
pub fn ask(address: SocketAddr, request: impl AsRef<[u8]>) -> Reply {
    Connection::open(address).unwrap().ask(request).unwrap()
}

pub fn gzip(plain: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain.as_ref()).unwrap();
    encoder.finish().unwrap()
}
