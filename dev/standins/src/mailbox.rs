//! A plain SMTP listener that keeps whatever it is given, for the page and the demo. It judges
//! nothing: the tests of e-mail use a server that is not ours.

use std::{io, sync::Arc, time::SystemTime};

use mail_parser::{MessageParser, MimeHeaders};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::{
    Reply, Route,
    http::{Outcome, Request},
    world::World,
};

const MAX_SESSION_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct Mail {
    #[serde(skip)]
    pub arrived: SystemTime,
    pub message_id: String,
    pub to: String,
    pub subject: String,
    pub text: String,
    pub html: String,
    pub list_unsubscribe: Option<String>,
    pub attachments: Vec<String>,
}

impl Mail {
    fn read(raw: &[u8], arrived: SystemTime) -> Option<Self> {
        let message = MessageParser::default().parse(raw)?;
        let names = message.attachments().filter_map(|part| part.attachment_name());
        Some(Self {
            arrived,
            message_id: message.message_id()?.to_owned(),
            to: message.to()?.first()?.address()?.to_owned(),
            subject: message.subject()?.to_owned(),
            text: message.body_text(0)?.into_owned(),
            html: message.body_html(0)?.into_owned(),
            list_unsubscribe: message.header_raw("List-Unsubscribe").map(|raw| raw.trim().into()),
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
                match keep(raw, &world).await {
                    Outcome::Reply(Reply { status, body, .. }) => {
                        &format!("{status} {}\r\n", String::from_utf8_lossy(&body))
                    }
                    Outcome::Drop | Outcome::Trickle => return Ok(()),
                }
            }
            _ => "502 Not implemented\r\n",
        };
        replies.write_all(reply.as_bytes()).await?;
    }
    Ok(())
}

async fn keep(raw: String, world: &World) -> Outcome {
    let _in_flight = world.journal.arrive(Route::Mail);
    let request = Request::new("DATA", "/", Default::default(), raw.into());
    let apply = async {
        Outcome::Reply(
            match Mail::read(&request.body, request.arrived)
                .map(|mail| world.mails.lock().push(mail))
            {
                Some(()) => Reply::new(250, "Kept in the sandbox"),
                None => Reply::new(554, "It needs an id, a recipient, a subject and a text"),
            },
        )
    };
    world.under_script(Route::Mail, &request, apply).await
}
