//! Which certificates a window trusts: the system's, and those that its variables name.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_native_certs::load_certs_from_paths;
use url::Url;

use crate::base::Env;

pub const VARIABLES: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Makes the TLS settings for requests to `url`. Blocks.
pub fn tls_config(variables: &Env, url: &Url) -> ClientConfig {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let trust = Trust {
        own: certificates_named_by(variables),
        provider: Arc::clone(&provider),
        verifier: OnceLock::new(),
    };
    if url.scheme() == "https" {
        // Here, where blocking is allowed. A failure shows in the handshake.
        let _ = trust.verifier();
    }
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(trust))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    config
}

fn certificates_named_by(variables: &Env) -> Vec<CertificateDer<'static>> {
    let [node_file, file, folders] = VARIABLES.map(|name| variables.get(name));
    let files = node_file.into_iter().chain(file);
    let of_files = files.map(|file| load_certs_from_paths(Some(Path::new(file)), None));
    let folders = folders.into_iter().flat_map(std::env::split_paths);
    let of_folders = folders.map(|folder| load_certs_from_paths(None, Some(&folder)));
    let mut certificates = Vec::new();
    for loaded in of_files.chain(of_folders) {
        if let Some(error) = loaded.errors.first() {
            tracing::warn!(%error, "cannot read certificates");
        }
        certificates.extend(loaded.certs);
    }
    certificates.retain(|it| webpki::anchor_from_trusted_cert(it).is_ok());
    certificates
}

#[derive(Debug)]
struct Trust {
    own: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    /// Made when it is first needed, so that plain HTTP works on a system with no roots.
    verifier: OnceLock<Result<Arc<dyn ServerCertVerifier>, Error>>,
}

impl Trust {
    fn verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, Error> {
        self.verifier.get_or_init(|| self.load_verifier()).clone()
    }

    fn load_verifier(&self) -> Result<Arc<dyn ServerCertVerifier>, Error> {
        let (own, provider) = (self.own.clone(), Arc::clone(&self.provider));
        if !cfg!(target_os = "linux") {
            let verifier = rustls_platform_verifier::Verifier::new_with_extra_roots(own, provider)?;
            return Ok(Arc::new(verifier));
        }
        // On Linux that verifier reads this process's variables, which are another window's.
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(own);
        for folder in openssl_probe::candidate_cert_dirs() {
            roots.add_parsable_certificates(load_certs_from_paths(None, Some(folder)).certs);
        }
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Ok(verifier.map_err(|_| Error::General("this system has no root certificates".into()))?)
    }
}

/// Whether the only complaint so far is that a server shows a CA's certificate, as one made by
/// `openssl req -x509` is. Its dates are checked before that, and its name after.
fn is_for_being_a_ca(error: &Error) -> bool {
    let Error::InvalidCertificate(CertificateError::Other(other)) = error else {
        return false;
    };
    matches!(
        other.0.downcast_ref(),
        Some(webpki::Error::CaUsedAsEndEntity)
    )
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self
            .verifier()?
            .verify_server_cert(shown, chain, name, ocsp, now)
        {
            Err(error) if is_for_being_a_ca(&error) && self.own.iter().any(|it| it == shown) => {
                verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}
