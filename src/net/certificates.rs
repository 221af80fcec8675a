//! TLS settings for both sides, from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};

use super::Reloading;
use crate::config::{ListenTls, UpstreamTls, text_file};

pub fn for_clients(settings: &ListenTls) -> anyhow::Result<Reloading<ServerConfig>> {
    let ListenTls { cert: Some(cert), key: Some(key), client_ca } = settings.clone() else {
        bail!("a tls:// address needs tls.cert and tls.key");
    };
    Reloading::start(files([&settings.cert, &settings.key, &client_ca]), move || {
        let verifier = match &client_ca {
            Some(ca) => WebPkiClientVerifier::builder_with_provider(roots(ca)?.into(), provider())
                .build()?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        with_identity(&cert, &key, |chain, key| builder.with_single_cert(chain, key))
    })
}

pub fn for_upstream(settings: &UpstreamTls) -> anyhow::Result<Reloading<ClientConfig>> {
    let UpstreamTls { ca, cert, key, verify, .. } = settings.clone();
    Reloading::start(files([&ca, &cert, &key]), move || {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?;
        let builder = match &ca {
            _ if verify == Some(false) => {
                let anyone = Anyone(provider().signature_verification_algorithms);
                builder.dangerous().with_custom_certificate_verifier(Arc::new(anyone))
            }
            Some(ca) => builder.with_root_certificates(roots(ca)?),
            None => builder.with_root_certificates(system_roots()?),
        };
        match (&cert, &key) {
            (Some(cert), Some(key)) => {
                with_identity(cert, key, |chain, key| builder.with_client_auth_cert(chain, key))
            }
            (None, None) => Ok(builder.with_no_client_auth()),
            _ => bail!("upstream_tls.cert and upstream_tls.key must be set together"),
        }
    })
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but is small and quick to build"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn files(paths: [&Option<PathBuf>; 3]) -> Vec<PathBuf> {
    paths.into_iter().flatten().cloned().collect()
}

fn with_identity<T>(
    cert: &Path,
    key: &Path,
    build: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
) -> anyhow::Result<T> {
    let chain = certificates(cert)?;
    // The parser's own message may quote a line of the key.
    let private = PrivateKeyDer::from_pem_slice(&read(key)?).ok();
    let private =
        private.with_context(|| format!("{} holds no unencrypted PEM key", key.display()))?;
    build(chain, private)
        .with_context(|| format!("cannot use {} with the key in {}", cert.display(), key.display()))
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Option<Vec<_>> =
        CertificateDer::pem_slice_iter(&read(path)?).map(Result::ok).collect();
    let found = found.filter(|found| !found.is_empty());
    found.with_context(|| format!("{} holds no PEM certificate, or a broken one", path.display()))
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    Ok(text_file::read(path)?.trim_start_matches('\u{feff}').into())
}

fn roots(path: &Path) -> anyhow::Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    for certificate in certificates(path)? {
        store.add(certificate).with_context(|| format!("cannot use {} as a CA", path.display()))?;
    }
    Ok(store)
}

fn system_roots() -> anyhow::Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ensure!(!store.is_empty(), "this system has no root certificates: set upstream_tls.ca");
    Ok(store)
}

/// Takes any certificate, from a server that has its key.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, cert, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, cert, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
