//! System calls that no command needs, and those that Landlock alone does not stop.

use std::collections::BTreeMap;
use std::io;

use color_eyre::eyre;
use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX};
use nix::errno::Errno;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use crate::sandbox::ipc::InitConfig;
use crate::sandbox::policy::Network;
use crate::sandbox::tier::Tier;

const DENIED_SYSCALLS: [i64; 12] = [
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];
/// Without namespaces, these objects are shared with the user's other programs. The broker refuses
/// to create one.
const SYSTEM_V_SYSCALLS: [i64; 8] = [
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
];
/// `setxattrat`, `removexattrat` and `file_setattr`. After `ENOSYS`, programs use the older calls
/// that the broker makes.
const RECENT_METADATA_CALLS: [i64; 3] = [463, 466, 469];
/// These change a file's attributes through a read-only descriptor: `FS_IOC_SETFLAGS`,
/// `FS_IOC_SETVERSION`, `FS_IOC_FSSETXATTR`, `FS_IOC_ENABLE_VERITY` and
/// `FS_IOC_SET_ENCRYPTION_POLICY`.
const ATTRIBUTE_IOCTLS: [u32; 5] = [
    0x4008_6602,
    0x4008_7602,
    0x401c_5820,
    0x4080_6685,
    0x800c_6613,
];
/// The bits of a socket's type that are not flags.
pub const SOCKET_TYPE_MASK: i32 = 0xf;

/// An argument index, a comparison and a value.
type ArgumentCondition = (u8, SeccompCmpOp, i32);
/// A system call number, with conditions that must all hold for it to match.
pub type SyscallRule = (i64, Vec<ArgumentCondition>);

fn list_denied_calls(config: &InitConfig) -> Vec<SyscallRule> {
    let match_other_families =
        |families: &[i32]| families.iter().map(|family| (0, Ne, *family)).collect();
    let mut denied: Vec<_> = DENIED_SYSCALLS.map(|call| (call, Vec::new())).into();
    denied.push((
        libc::SYS_socket,
        match_other_families(&[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]),
    ));
    if config.tier != Tier::Landlock {
        return denied;
    }
    denied.extend(SYSTEM_V_SYSCALLS.map(|call| (call, Vec::new())));
    denied.extend(ATTRIBUTE_IOCTLS.map(|request| (libc::SYS_ioctl, vec![(1, Eq, request as i32)])));
    denied.extend([
        // For `AF_UNIX` this is an alias of `SOCK_DGRAM`, which the broker refuses.
        (
            libc::SYS_socketpair,
            vec![(1, MaskedEq(SOCKET_TYPE_MASK as u64), libc::SOCK_RAW)],
        ),
        (libc::SYS_socketpair, match_other_families(&[AF_UNIX])),
        // These reach the user's other processes.
        (
            libc::SYS_socket,
            vec![(0, Eq, AF_NETLINK), (2, Eq, libc::NETLINK_USERSOCK)],
        ),
        (libc::SYS_kill, vec![(0, Eq, -1)]),
        (libc::SYS_prlimit64, vec![(0, Ne, 0)]),
        (
            libc::SYS_setpriority,
            vec![(0, Ne, libc::PRIO_PROCESS as i32)],
        ),
        (libc::SYS_setpriority, vec![(1, Ne, 0)]),
    ]);
    if config.network != Network::Host {
        // This flag connects without `connect`, and so without the broker.
        let match_fast_open = |flags| {
            vec![(
                flags,
                MaskedEq(libc::MSG_FASTOPEN as u64),
                libc::MSG_FASTOPEN,
            )]
        };
        let sends = [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ];
        denied.extend(sends.map(|(call, flags)| (call, match_fast_open(flags))));
    }
    denied
}

pub fn apply_filter(config: &InitConfig) -> eyre::Result<()> {
    let apply_with_errno = |rules, errno: i32| -> eyre::Result<()> {
        let program = [
            build_x32_filter(),
            compile_rules(rules, SeccompAction::Errno(errno as u32))?,
        ]
        .concat();
        Ok(seccompiler::apply_filter(&program)?)
    };
    if config.tier == Tier::Landlock {
        apply_with_errno(
            RECENT_METADATA_CALLS.map(|call| (call, Vec::new())).into(),
            libc::ENOSYS,
        )?;
        // The broker cannot read the arguments of a non-dumpable process, so this reports success
        // and does nothing.
        apply_with_errno(
            vec![(libc::SYS_prctl, vec![(0, Eq, libc::PR_SET_DUMPABLE)])],
            0,
        )?;
    }
    apply_with_errno(list_denied_calls(config), libc::EPERM)
}

/// Permanent even for root, because the seccomp filter set `no_new_privs`.
pub fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mut header = [VERSION_3, 0];
    let empty_sets = [0u32; 6];
    // SAFETY: both arrays have the layout and size that this version of `capset` reads.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_capset, header.as_mut_ptr(), empty_sets.as_ptr())
    })?;
    Ok(())
}

/// A filter that sends the matching calls to the broker.
pub fn compile_notifying(rules: Vec<SyscallRule>) -> eyre::Result<BpfProgram> {
    // `seccompiler` has no such action, so another is compiled and then replaced.
    let mut program = compile_rules(rules, SeccompAction::Trace(0))?;
    for instruction in &mut program {
        if u32::from(instruction.code) == libc::BPF_RET | libc::BPF_K
            && instruction.k == libc::SECCOMP_RET_TRACE
        {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    Ok(program)
}

fn compile_rules(rules: Vec<SyscallRule>, action: SeccompAction) -> eyre::Result<BpfProgram> {
    let mut rules_by_call = BTreeMap::<i64, Vec<SeccompRule>>::new();
    for (call, conditions) in rules {
        let build_condition = |(index, comparison, value): ArgumentCondition| {
            SeccompCondition::new(
                index,
                SeccompCmpArgLen::Dword,
                comparison,
                u64::from(value as u32),
            )
        };
        let conditions = conditions
            .into_iter()
            .map(build_condition)
            .collect::<Result<Vec<_>, _>>()?;
        // A call with no rule at all always matches.
        let call_rules = rules_by_call.entry(call).or_default();
        if !conditions.is_empty() {
            call_rules.push(SeccompRule::new(conditions)?);
        }
    }
    Ok(SeccompFilter::new(
        rules_by_call,
        SeccompAction::Allow,
        action,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()?)
}

/// x86-64 can offer every call under a second number, which the rules above would not match.
fn build_x32_filter() -> BpfProgram {
    let build_instruction = |code: u32, operand, skip_if_false| sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k: operand,
    };
    vec![
        build_instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        build_instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 0x4000_0000, 1),
        build_instruction(
            libc::BPF_RET | libc::BPF_K,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
        ),
    ]
}
