//! The server's certificate, and connections with or without it.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use pgwire::tokio::TlsAcceptor;
use pgwire::tokio::tokio_rustls::rustls::pki_types::pem::PemObject;
use pgwire::tokio::tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use pgwire::tokio::tokio_rustls::rustls::{ServerConfig, crypto};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Error, TlsFiles};

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// A connection, encrypted or not.
pub(crate) type Socket = Box<dyn Duplex>;

pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    /// In PEM, for SCRAM's channel binding.
    pub(crate) certificate: Vec<u8>,
}

impl Tls {
    pub(crate) fn load(files: &TlsFiles) -> Result<Self, Error> {
        let fault = |path: &Path, cause: &dyn Display| {
            Error::Options(format!("{}: {cause}", path.display()))
        };
        let read = |path: &Path| std::fs::read(path).map_err(|cause| fault(path, &cause));
        let certificate = read(&files.certificate)?;
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&certificate).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain =
            chain.ok_or_else(|| fault(&files.certificate, &"expected a certificate in PEM"))?;
        // The parser's own message can quote the file.
        let key = PrivateKeyDer::from_pem_slice(&read(&files.key)?).map_err(|_| {
            fault(&files.key, &"expected a private key in PEM, without a passphrase")
        })?;
        #[expect(
            deprecated,
            reason = "the other provider would be a second library of cryptography to build"
        )]
        let provider = crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| {
                fault(&files.key, &format!("the key does not serve for the certificate: {cause}"))
            })?;
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }

    pub(crate) async fn accept(&self, socket: Socket) -> io::Result<Socket> {
        Ok(Box::new(self.acceptor.accept(socket).await?))
    }
}
