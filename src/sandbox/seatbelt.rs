//! The macOS tier: a deny-by-default profile for `sandbox-exec`. It is plain text, so it is tested
//! everywhere.

use std::path::Path;

use super::ipc::InitConfig;
use super::policy::Network;

const BASE_PROFILE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec pseudo-tty ipc-posix-sem ipc-posix-shm file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero")
  (subpath "/System/Library") (subpath "/System/Cryptexes") (subpath "/System/Volumes/Preboot/Cryptexes")
  (subpath "/Library/Apple") (subpath "/Library/Developer") (subpath "/Library/Frameworks") (subpath "/Library/Fonts")
  (subpath "/Applications") (subpath "/private/var/db/timezone") (subpath "/private/var/select"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null") (subpath "/dev/fd"))
"#;

const HOST_NETWORK: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration") (global-name "com.apple.networkd"))
"#;

/// Returns the arguments that precede a command. Paths are passed as parameters, so that no file
/// name can inject a rule.
pub fn build_wrapper(config: &InitConfig) -> Vec<String> {
    let mut arguments = vec!["/usr/bin/sandbox-exec".to_owned()];
    let mut add_subpath = |path: &Path| {
        let name = format!("P{}", arguments.len());
        arguments.push(format!("-D{name}={}", path.display()));
        format!("(subpath (param \"{name}\"))")
    };
    let allowed = config.permissions.iter().map(|permission| {
        let rule = if permission.writable {
            "allow file-read* file-write* network-bind network-outbound"
        } else {
            "allow file-read*"
        };
        (&permission.host, rule)
    });
    let mut rules: Vec<_> = config
        .hidden
        .iter()
        .map(|path| (path, "deny file-read-data file-write*"))
        .collect();
    rules.extend(allowed);
    // The last rule that matches wins, so deeper paths go later.
    rules.sort_by_key(|(path, _)| *path);
    let mut profile = BASE_PROFILE.to_owned();
    profile.extend(
        rules
            .into_iter()
            .map(|(path, rule)| format!("({rule} {})\n", add_subpath(path))),
    );
    match config.network {
        Network::None => {}
        Network::Loopback => {
            let address = format!("\"localhost:{}\"", config.port);
            profile += &format!("(allow network-bind network-inbound (local tcp {address}))\n");
            profile += &format!("(allow network-outbound (remote tcp {address}))\n");
        }
        Network::Host => profile += HOST_NETWORK,
    }
    arguments.extend(["-p".to_owned(), profile, "--".to_owned()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::ipc::{PathPermission, ResourceLimits};
    use crate::sandbox::tier::Tier;

    fn build_arguments(network: Network) -> Vec<String> {
        let create_permission = |path: &str, writable| PathPermission {
            sandbox_path: path.into(),
            host: path.into(),
            writable,
        };
        build_wrapper(&InitConfig {
            tier: Tier::Seatbelt,
            directory: "/private/tmp/environment".into(),
            permissions: vec![
                create_permission("/usr", false),
                create_permission("/usr/src/app/w \") (allow default", true),
            ],
            hidden: vec!["/usr/src/app".into()],
            network,
            redirects_tmp: false,
            port: 20_001,
            limits: ResourceLimits { memory: 0, disk: 0 },
            canary_port: None,
        })
    }

    #[test]
    fn paths_are_parameters_and_deeper_rules_come_later() {
        let arguments = build_arguments(Network::None);
        assert_eq!(
            arguments[1..4],
            [
                "-DP1=/usr",
                "-DP2=/usr/src/app",
                "-DP3=/usr/src/app/w \") (allow default"
            ]
        );
        assert_eq!(
            arguments[5].strip_prefix(BASE_PROFILE).unwrap(),
            "(allow file-read* (subpath (param \"P1\")))\n\
             (deny file-read-data file-write* (subpath (param \"P2\")))\n\
             (allow file-read* file-write* network-bind network-outbound (subpath (param \"P3\")))\n"
        );
    }

    #[test]
    fn only_host_network_opens_other_addresses() {
        for (network, allows_own_port, allows_any_address) in [
            (Network::None, false, false),
            (Network::Loopback, true, false),
            (Network::Host, false, true),
        ] {
            let profile = &build_arguments(network)[5];
            assert_eq!(
                (profile.contains("localhost:20001"), profile.contains("*:*")),
                (allows_own_port, allows_any_address)
            );
            assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        }
    }
}
