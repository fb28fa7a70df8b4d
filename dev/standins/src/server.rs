//! The socket, TLS and HTTP framing, on a thread of their own.

use std::{
    convert::Infallible,
    io,
    net::Ipv4Addr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    thread::JoinHandle,
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Body, Frame, Incoming};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
    sync::oneshot,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{self, pki_types::PrivateKeyDer},
};

use crate::{
    http::{Outcome, Request},
    mailbox,
    world::World,
};

type Error = Box<dyn std::error::Error + Send + Sync>;

const MAX_BODY: usize = 16 << 20;

pub(crate) struct Server {
    pub url: String,
    pub smtp_url: String,
    pub ca_pem: Option<String>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start(port: u16, tls: bool, world: Arc<World>) -> io::Result<Server> {
        let (acceptor, ca_pem) = tls.then(certify).transpose().map_err(io::Error::other)?.unzip();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _context = runtime.enter();
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
            socket.listen(4096)?
        };
        let url = format!("{}://{}", if tls { "https" } else { "http" }, listener.local_addr()?);
        let smtp = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let smtp_url = format!("smtp://{}", smtp.local_addr()?);
        runtime.spawn(mailbox::accept(smtp, world.clone()));
        runtime.spawn(accept(listener, acceptor, world));
        let (stop, stopped) = oneshot::channel();
        // Dropping the runtime at the end of the thread closes the listener and every connection.
        let thread = std::thread::Builder::new().name("standins".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Server { url, smtp_url, ca_pem, running: Some((stop, thread)) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// A certificate for loopback, and the PEM of the new authority that signed it.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which loopback can do without")]
fn certify() -> Result<(TlsAcceptor, String), Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "attendrix stand-in authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let names = ["127.0.0.1".to_string(), "localhost".to_string()];
    let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    )
    .with_safe_default_protocol_versions()?
    .with_no_client_auth()
    .with_single_cert(
        vec![certificate.der().clone()],
        PrivateKeyDer::Pkcs8(key.serialize_der().into()),
    )?;
    Ok((Arc::new(config).into(), authority.pem()))
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, world: Arc<World>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely: let some connections close.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let (tls, world) = (tls.clone(), world.clone());
        // An error is a client that left or a scripted drop; either way the connection just ends.
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            match tls {
                Some(tls) => serve(tls.accept(stream).await?, &world).await,
                None => serve(stream, &world).await,
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, world: &World) -> Result<(), Error> {
    let service = hyper::service::service_fn(|request| respond(request, world));
    Ok(hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

async fn respond(
    request: hyper::Request<Incoming>,
    world: &World,
) -> Result<hyper::Response<Either<Full<Bytes>, Trickle>>, Error> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY).collect().await?.to_bytes();
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let request = Request::new(head.method.as_str(), target, head.headers, body);
    match world.handle(&request).await {
        Outcome::Drop => Err("scripted drop".into()),
        Outcome::Trickle => Ok(hyper::Response::new(Either::Right(Trickle(
            tokio::time::interval(Duration::from_secs(1)),
        )))),
        Outcome::Reply(reply) => {
            let mut response = hyper::Response::builder().status(reply.status);
            for (name, value) in reply.headers {
                response = response.header(name, value);
            }
            Ok(response.body(Either::Left(Full::new(reply.body)))?)
        }
    }
}

/// A body of one space at each tick, without end.
struct Trickle(tokio::time::Interval);

impl Body for Trickle {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_tick(context).map(|_| Some(Ok(Frame::data(Bytes::from_static(b" ")))))
    }
}
