//! Loopback ports, plain HTTP and Prometheus metrics.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

/// These are below the ephemeral range, and below the ports that the scripts pick at random.
const PORTS: Range<u16> = 10_000..20_000;
const HTTP_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns the first of `count` consecutive free ports, which no other test in this process gets.
pub fn reserve_ports(count: u16) -> u16 {
    // A random start keeps two test processes apart.
    static NEXT: LazyLock<Mutex<u16>> = LazyLock::new(|| Mutex::new(fastrand::u16(PORTS)));

    let mut next = NEXT.lock().unwrap();
    loop {
        if *next + count > PORTS.end {
            *next = PORTS.start;
        }
        let first = *next;
        *next += count;
        // A trial bind would be inherited, briefly, by a child that another thread is spawning.
        if (first..*next).all(|port| TcpStream::connect(("127.0.0.1", port)).is_err()) {
            return first;
        }
    }
}

pub fn free_address() -> SocketAddr {
    SocketAddr::from(([127, 0, 0, 1], reserve_ports(1)))
}

/// Returns the body of the response. Any status but 200 is an error.
pub fn http_get(address: &str, path: &str) -> io::Result<String> {
    send(address, &format!("GET {path} HTTP/1.0\r\n\r\n"))
}

/// Returns the body of the response. Any status but 200 is an error.
pub fn http_post(address: &str, path: &str, body: &str) -> io::Result<String> {
    let length = body.len();
    let request = format!("POST {path} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n{body}");
    send(address, &request)
}

/// With HTTP/1.0 the response is never chunked, and ends when the connection closes.
fn send(address: &str, request: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(HTTP_TIMEOUT))?;
    stream.write_all(request.as_bytes())?;

    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    match response.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.to_owned()),
        _ => Err(io::Error::other(response)),
    }
}

/// Sums the series of a metric whose lines contain all of `labels`, such as `verb="GET"`.
pub fn sum_metric(metrics: &str, name: &str, labels: &[&str]) -> f64 {
    metrics
        .lines()
        .filter(|line| line.split(['{', ' ']).next() == Some(name))
        .filter(|line| labels.iter().all(|label| line.contains(label)))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}
