//! A web server that gives every request the same reply, and remembers their heads.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use attendrix_sandbox::HOST;
use attendrix_tests::OrFail;

#[derive(Default)]
struct State {
    reply: String,
    heads: Vec<String>,
}

pub struct Canned {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Canned {
    /// `head` is a status, and may go on with lines of headers.
    pub fn answering(head: &str, body: &str) -> Self {
        let listener = TcpListener::bind((HOST, 0)).or_fail();
        let url = format!("http://{}", listener.local_addr().or_fail());
        let server = Self { url, state: Arc::default() };
        server.answer(head, body);
        let state = server.state.clone();
        // An error is a client that left.
        thread::spawn(move || listener.incoming().flatten().for_each(|it| drop(serve(it, &state))));
        server
    }

    pub fn answer(&self, head: &str, body: &str) {
        let length = body.len();
        self.state.lock().unwrap().reply = format!(
            "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
        );
    }

    /// In lower case.
    pub fn heads(&self) -> Vec<String> {
        self.state.lock().unwrap().heads.clone()
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink())?;
    let mut state = state.lock().unwrap();
    state.heads.push(head);
    stream.write_all(state.reply.as_bytes())
}
