//! Signs the JWT by which a client with a private key proves who it is (RFC 7523).
//!
//! rmcp can do this too, with eight more crates. This uses the cryptography that TLS brings along.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair,
    RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::json;

use super::error::SignInError;

const LIFETIME_SECONDS: i64 = 300;

/// Makes an assertion that says to `audience` that it comes from `client_id`, signed with `pem`.
pub fn sign(pem: &str, client_id: &str, audience: &str) -> Result<String, SignInError> {
    let key = SigningKey::parse(pem).ok_or(SignInError::BadKey)?;
    let now = jiff::Timestamp::now().as_second();
    let mut header = json!({ "alg": key.algorithm(), "typ": "JWT" });
    // Entra finds the key by its certificate's thumbprint.
    if let Ok(certificate) = CertificateDer::from_pem_slice(pem.as_bytes()) {
        for (name, algorithm) in [("x5t", &SHA1_FOR_LEGACY_USE_ONLY), ("x5t#S256", &SHA256)] {
            header[name] = URL_SAFE_NO_PAD
                .encode(digest(algorithm, &certificate))
                .into();
        }
    }
    let claims = json!({
        "iss": client_id,
        "sub": client_id,
        "aud": audience,
        "iat": now,
        "exp": now + LIFETIME_SECONDS,
        "jti": uuid::Uuid::new_v4().to_string(),
    });
    let header = URL_SAFE_NO_PAD.encode(header.to_string());
    let claims = URL_SAFE_NO_PAD.encode(claims.to_string());
    let message = format!("{header}.{claims}");
    let signature = key.sign(message.as_bytes()).ok_or(SignInError::BadKey)?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

/// A private key. Its kind decides the algorithm.
enum SigningKey {
    Rsa(RsaKeyPair),
    P256(EcdsaKeyPair),
    P384(EcdsaKeyPair),
}

impl SigningKey {
    /// Reads the first key in `pem`, which may be PKCS #8, PKCS #1 or SEC 1.
    fn parse(pem: &str) -> Option<Self> {
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
        let der = key.secret_der();
        if let Ok(key) = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, der) {
            return Some(Self::P256(key));
        }
        if let Ok(key) = EcdsaKeyPair::from_private_key_der(&ECDSA_P384_SHA384_FIXED_SIGNING, der) {
            return Some(Self::P384(key));
        }
        let key = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
        key.ok().map(Self::Rsa)
    }

    fn algorithm(&self) -> &'static str {
        match self {
            Self::Rsa(_) => "RS256",
            Self::P256(_) => "ES256",
            Self::P384(_) => "ES384",
        }
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        let random = SystemRandom::new();
        match self {
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &random, message, &mut signature)
                    .ok()?;
                Some(signature)
            }
            Self::P256(key) | Self::P384(key) => {
                let signature = key.sign(&random, message).ok()?;
                Some(signature.as_ref().to_vec())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::encoding::AsDer;
    use aws_lc_rs::rsa::KeySize;
    use aws_lc_rs::signature::{
        ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, KeyPair, RSA_PKCS1_2048_8192_SHA256,
        UnparsedPublicKey,
    };
    use base64::engine::general_purpose::STANDARD;
    use serde_json::Value;

    use super::*;

    /// Signs with `der` as a PEM with this `label`, and checks the header and the signature.
    fn assert_signs(label: &str, der: &[u8], algorithm: &str, public: UnparsedPublicKey<&[u8]>) {
        let body = STANDARD.encode(der);
        let pem = format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----");
        let assertion = sign(&pem, "client", "issuer").unwrap();
        let (message, signature) = assertion.rsplit_once('.').unwrap();
        let signature = URL_SAFE_NO_PAD.decode(signature).unwrap();
        public.verify(message.as_bytes(), &signature).unwrap();
        let (header, _claims) = message.split_once('.').unwrap();
        let header = URL_SAFE_NO_PAD.decode(header).unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&header).unwrap()["alg"],
            algorithm
        );
    }

    #[test]
    fn an_rsa_key_signs_with_rs256() {
        let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
        let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref());
        assert_signs(
            "PRIVATE KEY",
            key.as_der().unwrap().as_ref(),
            "RS256",
            public,
        );
    }

    #[test]
    fn a_p256_key_signs_with_es256() {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let public = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, key.public_key().as_ref());
        assert_signs(
            "PRIVATE KEY",
            key.to_pkcs8v1().unwrap().as_ref(),
            "ES256",
            public,
        );
    }

    #[test]
    fn a_p384_key_in_sec1_form_signs_with_es384() {
        let key = EcdsaKeyPair::generate(&ECDSA_P384_SHA384_FIXED_SIGNING).unwrap();
        let public = UnparsedPublicKey::new(&ECDSA_P384_SHA384_FIXED, key.public_key().as_ref());
        let der = key.private_key().as_der().unwrap();
        assert_signs("EC PRIVATE KEY", der.as_ref(), "ES384", public);
    }

    #[test]
    fn text_that_is_no_key_is_refused() {
        let outcome = sign("key.pem", "client", "issuer");
        assert!(matches!(outcome, Err(SignInError::BadKey)));
    }

    #[test]
    fn a_certificate_beside_the_key_gives_its_thumbprint() {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let key = STANDARD.encode(key.to_pkcs8v1().unwrap());
        let block =
            |label, body| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
        let pem = block("CERTIFICATE", "YWJj") + &block("PRIVATE KEY", &key);
        let assertion = sign(&pem, "client", "issuer").unwrap();
        let header = URL_SAFE_NO_PAD
            .decode(assertion.split('.').next().unwrap())
            .unwrap();
        let header: Value = serde_json::from_slice(&header).unwrap();
        assert_eq!(header["x5t"], "qZk-NkcGgWq6PiVxeFDCbJzQ2J0");
    }
}
