//! Opens the listening sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use anyhow::Context;
use socket2::{Domain, Socket, Type};

/// The length of the queue of pending connections. The kernel caps it at its own limit.
const BACKLOG: i32 = 4096;

/// Listens on `address`. `flag` is the option that set it, for the error message.
///
/// `[::]` listens on all IPv4 and IPv6 addresses, or on all IPv4 addresses if the host has no IPv6.
pub fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    bind(address).with_context(|| format!("cannot listen on {address}; choose another {flag}"))
}

fn bind(mut address: SocketAddr) -> io::Result<TcpListener> {
    let is_dual_stack = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Ok(socket) => socket,
        Err(_) if is_dual_stack => {
            address.set_ip(Ipv4Addr::UNSPECIFIED.into());
            return bind(address);
        }
        Err(error) => return Err(error),
    };

    if is_dual_stack {
        // Otherwise the host's net.ipv6.bindv6only would decide.
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn the_unspecified_ipv6_address_answers_on_each_family_that_the_host_has() {
        let listener = bind("[::]:0".parse().unwrap()).unwrap();
        let port = listener.local_addr().unwrap().port();
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        let has_ipv6 = TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
        assert_eq!(
            TcpStream::connect((Ipv6Addr::LOCALHOST, port)).is_ok(),
            has_ipv6
        );
    }
}
