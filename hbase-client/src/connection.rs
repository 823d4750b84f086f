//! One connection to one service of one server, with one call in flight.
//!
//! It opens with `HBas`, a version, the kind of login, [SASL], and a connection header. After that every
//! message is an i32 length, a length-delimited header, a length-delimited body, and a block of cells.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use hfilegen_base::Progress;
use hfilegen_fs::Keytab;
use prost::Message;

use crate::failure::{CallResult, Failure};
use crate::gssapi::Context;
use crate::proto::{CellBlockMeta, ConnectionHeader, RequestHeader, ResponseHeader, UserInformation, VersionInfo};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Above the largest row that a server returns by default.
const MAX_MESSAGE_LEN: usize = 1200 << 20;
const SIMPLE: u8 = 0x50;
const KERBEROS: u8 = 0x51;

/// SASL's bits for what protects the messages after the login.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

pub(crate) enum Login<'a> {
    Simple { user: &'a str },
    Kerberos { server_principal: String, keytab: Option<&'a Keytab>, protections: &'a [Protection] },
}

/// How long to wait for the server, and who can cut that short.
#[derive(Clone, Copy)]
pub(crate) struct CallTimeout<'a> {
    pub limit: Duration,
    pub progress: &'a dyn Progress,
}

pub(crate) struct Connection {
    server: String,
    socket: TcpStream,
    /// With whether to encrypt, where messages are wrapped.
    wrapping: Option<(Context, bool)>,
    /// Unwrapped, and not yet taken.
    received: BytesMut,
    calls: u32,
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn login_failed(problem: String) -> Failure {
    Failure::Fatal(format!(
        "Kerberos login failed ({problem}). Get a ticket with kinit, or give --keytab and --principal"
    ))
}

impl Connection {
    pub fn open(server: &str, service: &str, login: Login, timeout: CallTimeout) -> CallResult<Self> {
        let connect = || {
            let mut attempts =
                server.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, CONNECT_LIMIT));
            let first = attempts.next().ok_or(ErrorKind::NotFound)?;
            let socket = first.or_else(|cause| attempts.find_map(Result::ok).ok_or(cause))?;
            socket.set_nodelay(true)?;
            socket.set_write_timeout(Some(timeout.limit))?;
            socket.set_read_timeout(Some(Duration::from_millis(500)))?;
            Ok(socket)
        };
        let socket = connect().map_err(|cause| Failure::Unreachable { server: server.into(), cause })?;
        let mut this = Self { server: server.into(), socket, wrapping: None, received: BytesMut::new(), calls: 0 };

        let mut user_info = None;
        match login {
            Login::Simple { user } => {
                this.send(&[b"HBas\0", &[SIMPLE][..]].concat())?;
                user_info = Some(UserInformation { effective_user: user.into() });
            }
            Login::Kerberos { server_principal, keytab, protections } => {
                this.send(&[b"HBas\0", &[KERBEROS][..]].concat())?;
                this.log_in(Context::new(&server_principal, keytab).map_err(login_failed)?, protections, timeout)?;
            }
        }
        let header = ConnectionHeader {
            user_info,
            service_name: service.into(),
            cell_block_codec_class: "org.apache.hadoop.hbase.codec.KeyValueCodec".into(),
            // Without a version, the server takes us for a client from before 1.2.
            version_info: VersionInfo {
                version: "2.4.0".into(),
                version_major: 2,
                version_minor: 4,
                ..Default::default()
            },
        };
        this.send(&framed(&header.encode_to_vec()))?;
        Ok(this)
    }

    /// SASL's GSSAPI mechanism (RFC 4752), in HBase's own framing.
    fn log_in(&mut self, mut context: Context, protections: &[Protection], timeout: CallTimeout) -> CallResult<()> {
        let (mut challenge, mut needs_more) = (Bytes::new(), true);
        while needs_more {
            let token;
            (token, needs_more) = context.step(&challenge).map_err(login_failed)?;
            self.send(&framed(&token))?;
            challenge = self.receive_challenge(timeout)?;
        }
        let offered = context.unwrap(&challenge).map_err(login_failed)?.0.first().copied().unwrap_or(0);
        let Some(&protection) = protections.iter().find(|protection| offered & **protection as u8 != 0) else {
            return Err(Failure::refused("hbase.rpc.protection in the config directory is not what the servers have"));
        };
        let largest = if protection == Protection::Authentication { 0 } else { 0xff };
        self.send(&framed(
            &context.wrap(&[protection as u8, largest, largest, largest], false).map_err(login_failed)?,
        ))?;
        self.wrapping =
            (protection != Protection::Authentication).then_some((context, protection == Protection::Privacy));
        Ok(())
    }

    fn receive_challenge(&mut self, timeout: CallTimeout) -> CallResult<Bytes> {
        const USE_SIMPLE: i32 = -88;
        if self.read_exact(4, timeout)?.get_i32() != 0 {
            let [class, text] = [self.read_framed(timeout)?, self.read_framed(timeout)?];
            return Err(login_failed(
                Failure::remote(&String::from_utf8_lossy(&class), &String::from_utf8_lossy(&text), true).to_string(),
            ));
        }
        match self.read_exact(4, timeout)?.get_i32() {
            USE_SIMPLE => {
                Err(Failure::refused("the config directory asks for Kerberos, and the server does not use it"))
            }
            len => self.read_exact(len as usize, timeout),
        }
    }

    fn broken(&self, cause: impl Into<io::Error>) -> Failure {
        Failure::Unreachable { server: self.server.clone(), cause: cause.into() }
    }

    fn send(&mut self, bytes: &[u8]) -> CallResult<()> {
        let written = match &mut self.wrapping {
            None => self.socket.write_all(bytes),
            Some((context, encrypt)) => {
                self.socket.write_all(&framed(&context.wrap(bytes, *encrypt).map_err(Failure::Retryable)?))
            }
        };
        written.map_err(|cause| self.broken(cause))
    }

    fn read_exact(&mut self, len: usize, timeout: CallTimeout) -> CallResult<Bytes> {
        if len > MAX_MESSAGE_LEN {
            return Err(Failure::Fatal(format!("what answers at {} is not HBase", self.server)));
        }
        let (mut bytes, mut filled, started) = (vec![0; len], 0, Instant::now());
        while filled < len {
            match self.socket.read(&mut bytes[filled..]) {
                Ok(0) => return Err(self.broken(io::Error::other("it closed the connection"))),
                Ok(read) => filled += read,
                Err(cause)
                    if !matches!(
                        cause.kind(),
                        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                    ) =>
                {
                    return Err(self.broken(cause));
                }
                Err(_) if started.elapsed() > timeout.limit || timeout.progress.is_interrupted() => {
                    return Err(self.broken(ErrorKind::TimedOut));
                }
                Err(_) => {}
            }
        }
        Ok(bytes.into())
    }

    fn read_framed(&mut self, timeout: CallTimeout) -> CallResult<Bytes> {
        let len = self.read_exact(4, timeout)?.get_u32();
        self.read_exact(len as usize, timeout)
    }

    fn receive(&mut self, timeout: CallTimeout) -> CallResult<Bytes> {
        loop {
            // Wrapped pieces need not end where messages do.
            if let Some(len) = self.received.first_chunk().map(|len| 4 + u32::from_be_bytes(*len) as usize)
                && len <= self.received.len()
            {
                return Ok(self.received.split_to(len).freeze().split_off(4));
            }
            let frame = self.read_framed(timeout)?;
            let Some((context, must_be_encrypted)) = &mut self.wrapping else { return Ok(frame) };
            let (plain, was_encrypted) = context.unwrap(&frame).map_err(Failure::Retryable)?;
            if *must_be_encrypted && !was_encrypted {
                return Err(Failure::Fatal("the server sent a reply without the privacy that was agreed".into()));
            }
            self.received.extend_from_slice(&plain);
        }
    }

    /// The outer result is the connection's: after a failure there, it cannot be used again.
    pub fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
        cells: &[u8],
        timeout: CallTimeout,
    ) -> CallResult<CallResult<(R, Bytes)>> {
        self.calls += 1;
        let header = RequestHeader {
            call_id: self.calls,
            method_name: method.into(),
            request_param: true,
            cell_block_meta: (!cells.is_empty()).then_some(CellBlockMeta { length: cells.len() as u32 }),
            timeout: timeout.limit.as_millis().min(i32::MAX as u128) as u32,
        };
        let (header, body) = (header.encode_length_delimited_to_vec(), request.encode_length_delimited_to_vec());
        let len = (header.len() + body.len() + cells.len()) as u32;
        self.send(&[&len.to_be_bytes()[..], &header, &body, cells].concat())?;

        let mut reply = self.receive(timeout)?;
        let header = ResponseHeader::decode_length_delimited(&mut reply)?;
        let refusal = header
            .exception
            .map(|refusal| Failure::remote(&refusal.exception_class_name, &refusal.stack_trace, refusal.do_not_retry));
        match refusal {
            // The server refuses the connection itself, as when it wants another kind of login.
            Some(refusal) if header.call_id != self.calls => Err(refusal),
            Some(refusal) => Ok(Err(refusal)),
            None => Ok(Ok((R::decode_length_delimited(&mut reply)?, reply))),
        }
    }
}
