//! A plain SMTP listener that keeps whatever it is given, for the page and the demo. It judges
//! nothing: the tests of e-mail use a server that is not ours.

use std::{io, sync::Arc};

use mail_parser::{MessageParser, MimeHeaders};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::world::World;

const MAX_SESSION_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct Mail {
    pub to: String,
    pub subject: String,
    pub text: String,
    pub attachments: Vec<String>,
}

impl Mail {
    fn read(raw: &[u8]) -> Option<Self> {
        let message = MessageParser::default().parse(raw)?;
        let names = message.attachments().filter_map(|part| part.attachment_name());
        Some(Self {
            to: message.to()?.first()?.address()?.to_owned(),
            subject: message.subject()?.to_owned(),
            text: message.body_text(0)?.into_owned(),
            attachments: names.map(str::to_owned).collect(),
        })
    }
}

pub(crate) async fn accept(listener: TcpListener, world: Arc<World>) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(converse(stream, world.clone()));
    }
}

async fn converse(mut stream: TcpStream, world: Arc<World>) -> io::Result<()> {
    let (client, mut replies) = stream.split();
    let mut lines = BufReader::new(client.take(MAX_SESSION_BYTES)).lines();
    replies.write_all(b"220 sandbox\r\n").await?;
    while let Some(command) = lines.next_line().await? {
        let reply = match command.get(..4).unwrap_or_default().to_ascii_uppercase().as_str() {
            "EHLO" | "HELO" | "MAIL" | "RCPT" | "RSET" | "NOOP" => "250 OK\r\n",
            "QUIT" => return replies.write_all(b"221 Bye\r\n").await,
            "DATA" => {
                replies.write_all(b"354 Go on\r\n").await?;
                let mut raw = String::new();
                loop {
                    match lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?.as_str() {
                        "." => break,
                        line => raw.extend([line.strip_prefix('.').unwrap_or(line), "\r\n"]),
                    }
                }
                match Mail::read(raw.as_bytes()).map(|mail| world.mails.lock().push(mail)) {
                    Some(()) => "250 Kept in the sandbox\r\n",
                    None => "554 It needs a recipient, a subject and a text\r\n",
                }
            }
            _ => "502 Not implemented\r\n",
        };
        replies.write_all(reply.as_bytes()).await?;
    }
    Ok(())
}
