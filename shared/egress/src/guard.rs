//! Which addresses may be connected to.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::LazyLock,
};

use ipnet::{IpNet, Ipv6Net};

use crate::{Refusal, Target};

const GLOBAL_UNICAST: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);
const NAT64: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

/// IANA's special-purpose ranges, and multicast. IPv6 needs only those inside global unicast.
static RESERVED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
     192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24
     224.0.0.0/4 240.0.0.0/4 2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .map(|range| range.parse().expect("the table holds CIDRs"))
        .collect()
});

pub(crate) struct Guard {
    pub allowed: Vec<IpNet>,
}

impl Guard {
    /// One refused address refuses the target: a name with a private address is not to be trusted.
    pub fn judge(&self, target: &Target, addresses: &[SocketAddr]) -> Result<(), Refusal> {
        let mut unlisted = addresses
            .iter()
            .map(|address| address.ip().to_canonical())
            .filter(|address| !self.allowed.iter().any(|range| range.contains(address)));
        if !unlisted.clone().all(is_public) {
            Err(Refusal::PrivateAddress(target.host().to_owned()))
        } else if !target.is_https() && unlisted.next().is_some() {
            Err(Refusal::PlainHttp)
        } else {
            Ok(())
        }
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V6(v6) if NAT64.contains(&v6) => is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into()),
        IpAddr::V6(v6) if !GLOBAL_UNICAST.contains(&v6) => false,
        _ => !RESERVED.iter().any(|range| range.contains(&address)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn judge(scheme: &str, addresses: &[&str]) -> Result<(), Refusal> {
        let guard = Guard { allowed: vec!["10.1.0.0/16".parse().unwrap()] };
        let addresses: Vec<_> = addresses.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 1)).collect();
        guard.judge(&Target::parse(&format!("{scheme}://a.test")).unwrap(), &addresses)
    }

    #[test]
    fn one_reserved_address_refuses_the_target() {
        let reserved = "0.0.0.0 10.2.0.1 100.64.0.1 169.254.169.254 172.31.255.255 192.88.99.1 198.19.0.1 224.0.0.1 \
                        255.255.255.255 :: ::1 ::8.8.8.8 64:ff9b:1::1 2001::1 2002:808:808:: 3fff::1 fd00::1 fe80::1 ff02::1";
        for address in reserved.split(' ') {
            assert_eq!(
                judge("https", &["8.8.8.8", address]),
                Err(Refusal::PrivateAddress("a.test".into())),
                "{address}"
            );
        }
        assert_eq!(judge("https", &["172.32.0.0", "100.128.0.0", "2606:4700::1", "10.1.2.3"]), Ok(()));
    }

    #[test]
    fn plain_http_needs_every_address_allowed() {
        assert_eq!(judge("http", &["10.1.2.3"]), Ok(()));
        assert_eq!(judge("http", &["10.1.2.3", "8.8.8.8"]), Err(Refusal::PlainHttp));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn embedded_addresses_are_judged_as_ipv4(bits: u32) {
            let v4 = Ipv4Addr::from_bits(bits);
            let verdict = judge("https", &[&v4.to_string()]);
            prop_assert_eq!(&judge("https", &[&format!("::ffff:{v4}")]), &verdict);
            prop_assert_eq!(is_public(format!("64:ff9b::{v4}").parse().unwrap()), is_public(v4.into()));
            let special = v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_multicast();
            prop_assert!(!(special && is_public(v4.into())));
        }
    }
}
