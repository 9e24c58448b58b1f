//! Envelope encryption: AES-256-GCM under a data key for each record, wrapped by the master key.
//! The channel's id is the associated data, so a record cannot be moved to another channel.

use std::str::FromStr;

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use setline_domain::ChannelId;
use setline_domain::channel::{Sealed, Secrets};
use sha2::{Digest, Sha256};

#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    #[error("its secrets are under a master key that is neither SETLINE_MASTER_KEY nor SETLINE_MASTER_KEY_OLD")]
    UnknownMasterKey,
    #[error("its stored secrets are damaged")]
    Damaged,
    #[error("{0}: {1}")]
    BadSetting(&'static str, &'static str),
}

#[derive(Clone)]
pub struct MasterKey {
    id: i64,
    key: [u8; 32],
}

impl MasterKey {
    /// A new key, as the setting takes it.
    pub fn generate() -> String {
        BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
    }
}

impl FromStr for MasterKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = BASE64_STANDARD.decode(text.trim()).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
        let key = key.ok_or("must be 32 bytes in base64; `openssl rand -base64 32` makes one")?;
        let digest = Sha256::new_with_prefix("setline master key id").chain_update(key).finalize();
        Ok(Self { id: i64::from_be_bytes(std::array::from_fn(|i| digest[i])), key })
    }
}

/// Seals with the current master key, and opens with that or the old one.
#[derive(Clone)]
pub struct Vault {
    current: MasterKey,
    old: Option<MasterKey>,
}

impl Vault {
    pub fn new(current: MasterKey, old: Option<MasterKey>) -> Self {
        Self { current, old }
    }

    /// From the text of the two settings. The error names the one at fault, never its value.
    pub fn from_settings(current: &str, old: Option<&str>) -> Result<Self, VaultError> {
        let parse = |setting, text: &str| text.parse().map_err(|cause| VaultError::BadSetting(setting, cause));
        let current = parse("SETLINE_MASTER_KEY", current)?;
        Ok(Self::new(current, old.map(|old| parse("SETLINE_MASTER_KEY_OLD", old)).transpose()?))
    }

    pub fn current_key_id(&self) -> i64 {
        self.current.id
    }

    pub fn knows(&self, master_key_id: i64) -> bool {
        self.master(master_key_id).is_ok()
    }

    pub fn seal(&self, channel: ChannelId, secrets: &Secrets) -> Sealed {
        let data_key = rand::random();
        let plaintext = serde_json::to_vec(secrets).expect("secrets are plain strings");
        self.wrap(channel, &data_key, encrypt(&data_key, channel, &plaintext))
    }

    pub fn open(&self, channel: ChannelId, sealed: &Sealed) -> Result<Secrets, VaultError> {
        let plaintext = decrypt(&self.unwrap(channel, sealed)?, channel, &sealed.ciphertext)?;
        serde_json::from_slice(&plaintext).map_err(|_| VaultError::Damaged)
    }

    /// The same record with its data key under the current master key.
    pub fn rewrap(&self, channel: ChannelId, sealed: &Sealed) -> Result<Sealed, VaultError> {
        Ok(self.wrap(channel, &self.unwrap(channel, sealed)?, sealed.ciphertext.clone()))
    }

    fn wrap(&self, channel: ChannelId, data_key: &[u8; 32], ciphertext: Vec<u8>) -> Sealed {
        Sealed {
            master_key_id: self.current.id,
            wrapped_key: encrypt(&self.current.key, channel, data_key),
            ciphertext,
        }
    }

    fn unwrap(&self, channel: ChannelId, sealed: &Sealed) -> Result<[u8; 32], VaultError> {
        let data_key = decrypt(&self.master(sealed.master_key_id)?.key, channel, &sealed.wrapped_key)?;
        data_key.try_into().map_err(|_| VaultError::Damaged)
    }

    fn master(&self, id: i64) -> Result<&MasterKey, VaultError> {
        std::iter::once(&self.current).chain(&self.old).find(|key| key.id == id).ok_or(VaultError::UnknownMasterKey)
    }
}

/// A random nonce, then the ciphertext.
fn encrypt(key: &[u8; 32], channel: ChannelId, plaintext: &[u8]) -> Vec<u8> {
    let nonce: [u8; 12] = rand::random();
    let payload = Payload { msg: plaintext, aad: channel.0.as_bytes() };
    let ciphertext = Aes256Gcm::new(key.into()).encrypt(&nonce.into(), payload).expect("secrets are far below 64 GiB");
    [&nonce[..], &ciphertext].concat()
}

fn decrypt(key: &[u8; 32], channel: ChannelId, encrypted: &[u8]) -> Result<Vec<u8>, VaultError> {
    let (nonce, msg) = encrypted.split_first_chunk::<12>().ok_or(VaultError::Damaged)?;
    let payload = Payload { msg, aad: channel.0.as_bytes() };
    Aes256Gcm::new(key.into()).decrypt(nonce.into(), payload).map_err(|_| VaultError::Damaged)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use uuid::Uuid;

    use super::*;

    const CHANNEL: ChannelId = ChannelId(Uuid::from_u128(1));

    fn key() -> MasterKey {
        MasterKey::generate().parse().unwrap()
    }

    #[test]
    fn a_rewrapped_record_no_longer_needs_the_old_key() {
        let (old, new) = (key(), key());
        let secrets = Secrets { destination: "https://example.com/hook".into(), ..Secrets::default() };
        let sealed = Vault::new(old.clone(), None).seal(CHANNEL, &secrets);
        let only_new = Vault::new(new.clone(), None);
        assert!(matches!(only_new.open(CHANNEL, &sealed), Err(VaultError::UnknownMasterKey)));
        let rewrapped = Vault::new(new, Some(old)).rewrap(CHANNEL, &sealed).unwrap();
        assert!(only_new.open(CHANNEL, &rewrapped).unwrap() == secrets);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_record_opens_only_whole_and_for_its_own_channel(destination in "\\PC*", flip: prop::sample::Index) {
            let (vault, secrets) = (Vault::new(key(), None), Secrets { destination, ..Secrets::default() });
            let mut sealed = vault.seal(CHANNEL, &secrets);
            prop_assert!(vault.open(CHANNEL, &sealed).unwrap() == secrets);
            prop_assert!(vault.open(ChannelId(Uuid::from_u128(2)), &sealed).is_err());
            *flip.get_mut(&mut sealed.ciphertext) ^= 1;
            prop_assert!(vault.open(CHANNEL, &sealed).is_err());
        }
    }
}
