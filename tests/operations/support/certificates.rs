//! A certificate for `localhost`, from an authority of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use setline_local::Scratch;
use tokio_rustls::TlsAcceptor;

pub struct Identity {
    certificate: Certificate,
    key: KeyPair,
    scratch: Scratch,
}

impl Identity {
    pub fn generate(authority: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, authority);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &issuer).unwrap();
        let identity = Self { certificate, key, scratch: Scratch::new().unwrap() };
        fs::write(identity.authority_file(), issuer.pem()).unwrap();
        identity
    }

    pub fn authority_file(&self) -> String {
        self.scratch.path().join("ca.crt").display().to_string()
    }

    /// Writes `server.crt` and `server.key`, and returns their paths.
    pub fn write_into(&self, folder: &Path) -> [PathBuf; 2] {
        [("server.crt", self.certificate.pem()), ("server.key", self.key.serialize_pem())].map(|(name, pem)| {
            fs::write(folder.join(name), pem).unwrap();
            folder.join(name)
        })
    }

    pub fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let (chain, key) = (vec![self.certificate.der().clone()], self.key.serialize_der().try_into().unwrap());
        #[allow(deprecated, reason = "it takes ring, the only provider that is built")]
        let mut config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}
