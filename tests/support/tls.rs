//! Certificates made on the spot, and a client for streams other than plain TCP.

use std::fs;
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use super::{PATIENCE, Port, Redis, Reply, Words, pipeline};

/// A CA, and one certificate that it signed, as `ca.pem`, `cert.pem` and `key.pem`.
pub struct Authority(TempDir);

impl Authority {
    /// `name` is the one host name or address in the certificate.
    pub fn certifying(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &ca).unwrap();
        let authority = Self(TempDir::new().unwrap());
        for (file, pem) in [("ca", ca.pem()), ("cert", cert.pem()), ("key", key.serialize_pem())] {
            fs::write(authority.path(file), pem).unwrap();
        }
        authority
    }

    pub fn path(&self, file: &str) -> String {
        format!("{}/{file}.pem", self.0.path().display())
    }

    /// Overwrites its files with another's.
    pub fn become_copy_of(&self, other: &Self) {
        for file in ["ca", "cert", "key"] {
            fs::copy(other.path(file), self.path(file)).unwrap();
        }
    }

    /// Redis's settings for TLS on `port`, beside its plain port.
    pub fn redis_settings(&self, port: &Port) -> [(&str, String); 4] {
        [
            ("tls-port", port.addr().port().to_string()),
            ("tls-cert-file", self.path("cert")),
            ("tls-key-file", self.path("key")),
            ("tls-ca-cert-file", self.path("ca")),
        ]
    }

    pub fn redis(&self, port: &Port, args: &[&str]) -> Redis {
        let settings = self.redis_settings(port).map(|(name, value)| [format!("--{name}"), value]);
        let settings = settings.iter().flatten().map(String::as_str);
        Redis::with_args(&settings.chain(args.iter().copied()).collect::<Vec<_>>())
    }

    /// For a client that trusts this CA, and shows the certificate of `identity`.
    pub fn client_config(&self, identity: Option<&Self>) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(self.path("ca")).unwrap()).unwrap();
        #[expect(deprecated, reason = "the provider is the one that the proxy uses")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        Arc::new(match identity {
            Some(identity) => {
                let cert = CertificateDer::from_pem_file(identity.path("cert")).unwrap();
                let key = PrivateKeyDer::from_pem_file(identity.path("key")).unwrap();
                builder.with_client_auth_cert(vec![cert], key).unwrap()
            }
            None => builder.with_no_client_auth(),
        })
    }

    pub fn client(&self, addr: SocketAddr, identity: Option<&Self>) -> Wire<TlsStream> {
        let stream = TcpStream::connect(addr).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let connection =
            ClientConnection::new(self.client_config(identity), addr.ip().into()).unwrap();
        Wire(BufReader::new(StreamOwned::new(connection, stream)))
    }
}

pub type TlsStream = StreamOwned<ClientConnection, TcpStream>;

pub struct Wire<S>(pub BufReader<S>);

impl Wire<UnixStream> {
    pub fn unix(path: &str) -> Self {
        let stream = UnixStream::connect(path).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }
}

impl<S: Read + Write> Wire<S> {
    pub fn send(&mut self, requests: &[impl Words]) -> io::Result<()> {
        self.0.get_mut().write_all(&pipeline(requests))?;
        self.0.get_mut().flush()
    }

    pub fn read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.0)
    }

    pub fn try_call(&mut self, request: impl Words) -> io::Result<Reply> {
        self.send(&[request])?;
        self.read()
    }

    #[track_caller]
    pub fn call(&mut self, request: impl Words) -> Reply {
        self.try_call(request).expect("a reply")
    }
}
