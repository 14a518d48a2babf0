//! Certificates made on the spot.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate and its key, both in PEM.
#[derive(Clone)]
pub struct Certificate {
    pub pem: String,
    pub key: String,
    params: CertificateParams,
}

impl Certificate {
    /// A self-signed CA that ends in `days`, which may be negative. It names 127.0.0.1 too.
    pub fn authority(name: &str, days: i64) -> Self {
        let (mut params, key) = (params(name, &["127.0.0.1"], days), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self { pem: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem(), params }
    }

    /// A certificate for a server or a client, with these host names or addresses.
    pub fn issue(&self, names: &[&str], days: i64) -> Self {
        self.sign(params(names[0], names, days))
    }

    /// A certificate that began `age` ago, and has `left` to go.
    pub fn issue_for(&self, name: &str, age: Duration, left: Duration) -> Self {
        let (mut params, now) = (params(name, &["127.0.0.1"], 0), SystemTime::now());
        (params.not_before, params.not_after) = ((now - age).into(), (now + left).into());
        self.sign(params)
    }

    fn sign(&self, params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        let issuer = Issuer::from_params(&self.params, KeyPair::from_pem(&self.key).unwrap());
        Self { pem: params.signed_by(&key, &issuer).unwrap().pem(), key: key.serialize_pem(), params }
    }

    /// A kubeconfig that trusts `ca`, and embeds this certificate and its key.
    pub fn kubeconfig(&self, ca: &Self) -> String {
        let [ca, cert, key] = [&ca.pem, &self.pem, &self.key].map(|pem| BASE64_STANDARD.encode(pem));
        format!(
            "clusters:\n- {{name: c, cluster: {{server: 'https://127.0.0.1:1', certificate-authority-data: {ca}}}}}\n\
             users:\n- {{name: u, user: {{client-certificate-data: {cert}, client-key-data: {key}}}}}\n\
             contexts:\n- {{name: x, context: {{cluster: c, user: u}}}}\ncurrent-context: x\n"
        )
    }

    #[allow(deprecated, reason = "ring is what the agent is built with")]
    pub fn server_config(&self) -> rustls::ServerConfig {
        let chain = vec![CertificateDer::from_pem_slice(self.pem.as_bytes()).unwrap()];
        rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap())
            .unwrap()
    }
}

fn params(common_name: &str, names: &[&str], days: i64) -> CertificateParams {
    let mut params =
        CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let (now, span) = (SystemTime::now(), Duration::from_secs(days.unsigned_abs() * 86400));
    params.not_after = if days < 0 { now - span } else { now + span }.into();
    params
}
