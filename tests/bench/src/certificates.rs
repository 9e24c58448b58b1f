//! The HTTPS receiver's certificate. It is kept on disk, because a target must trust it before it starts.

use std::{
    fs,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

pub struct Certificates {
    pub ca_file: PathBuf,
    /// The receiver's certificate and its key.
    identity_file: PathBuf,
}

impl Certificates {
    /// Finds those for `names` in `dir`, making them on first use.
    pub fn open(dir: &Path, names: Vec<String>) -> Result<Self> {
        let dir = std::path::absolute(dir)?.join(names.join("+"));
        let files = Self { ca_file: dir.join("ca.pem"), identity_file: dir.join("receiver.pem") };
        if !files.ca_file.exists() {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&dir)
                .with_context(|| format!("cannot make {dir:?}"))?;
            files.issue(names).with_context(|| format!("cannot write certificates in {dir:?}"))?;
        }
        Ok(files)
    }

    /// The authority's key is thrown away, so trusting it vouches for this one certificate.
    fn issue(&self, names: Vec<String>) -> Result<()> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages.push(KeyUsagePurpose::KeyCertSign);
        authority.distinguished_name.push(DnType::CommonName, "Setline benchmark");
        let authority_key = KeyPair::generate()?;
        let ca = authority.self_signed(&authority_key)?;

        let key = KeyPair::generate()?;
        let issuer = Issuer::new(authority, authority_key);
        let certificate = CertificateParams::new(names)?.signed_by(&key, &issuer)?;
        fs::write(&self.identity_file, certificate.pem() + &key.serialize_pem())?;
        Ok(fs::write(&self.ca_file, ca.pem())?)
    }

    pub fn acceptor(&self) -> Result<TlsAcceptor> {
        let pem = fs::read(&self.identity_file).with_context(|| format!("cannot read {:?}", self.identity_file))?;
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a test receiver can do without")]
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![CertificateDer::from_pem_slice(&pem)?], PrivateKeyDer::from_pem_slice(&pem)?)?;
        Ok(Arc::new(config).into())
    }
}
