//! Servers on loopback that stand in for, or in front of, the real ones.

pub mod http;
pub mod personality;
pub mod proxy;
pub mod rest;
pub mod s3;

/// A port that nothing listens on.
pub fn closed_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
