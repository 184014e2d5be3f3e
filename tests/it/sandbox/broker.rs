//! What the broker refuses, and what it makes behave the same in both tiers.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use twintrack::sandbox::{
    CommandSpec, Mount, Network, ProcessExit, SandboxEnvironment, SandboxPolicy, Tier,
    TierLimitation,
};

use super::{
    TIMEOUT, assert_fails, assert_succeeds, create_environment, create_options,
    list_confining_tiers, start_sandbox, wait_until, write_file,
};

const PRELUDE: &str = "import errno, os, socket, sys, tempfile, time
def get_errno(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return error.errno
";

/// Returns the shell command that runs `code`.
fn write_python(environment: &SandboxEnvironment, name: &str, code: &str) -> String {
    write_file(
        environment.get_workspace_path(),
        name,
        &format!("{PRELUDE}{code}"),
    );
    format!("exec python3 {name}")
}

async fn run_python(environment: &SandboxEnvironment, code: &str) -> String {
    assert_succeeds(environment, &write_python(environment, "main.py", code)).await
}

#[tokio::test]
async fn metadata_outside_cannot_be_changed() {
    for tier in list_confining_tiers() {
        let outside = tempfile::tempdir().unwrap();
        let (private_file, readable_file) = (
            write_file(outside.path(), "file", ""),
            write_file(outside.path(), "data/file", ""),
        );
        let mounts = vec![Mount::new_read_only("DATA", outside.path().join("data"))];
        let environment = start_sandbox(create_options(tier, &[]))
            .await
            .create_environment(&SandboxPolicy {
                mounts,
                ..SandboxPolicy::default()
            })
            .unwrap();
        let read_change_times = || {
            [&private_file, &readable_file]
                .map(|file| fs::metadata(file).unwrap())
                .map(|metadata| {
                    (
                        metadata.mode(),
                        metadata.mtime(),
                        metadata.ctime(),
                        metadata.ctime_nsec(),
                    )
                })
        };
        let before = read_change_times();
        assert_fails(&environment, &format!("chmod 000 {private_file}")).await;
        assert_fails(&environment, "chmod 000 ..").await;
        let code = format!(
            "os.symlink('{private_file}', 'link')
descriptor = os.open(os.environ['DATA'] + '/file', os.O_RDONLY)
for target in ['{private_file}', 'link', descriptor, f'/proc/self/fd/{{descriptor}}']:
    assert get_errno(os.chmod, target, 0)
    assert get_errno(os.chown, target, -1, os.getgid())
    assert get_errno(os.utime, target, (1, 1))
    assert get_errno(os.utime, target)
    assert get_errno(os.setxattr, target, 'user.name', b'value')
import fcntl
assert get_errno(fcntl.ioctl, descriptor, 0x40086602, bytes(8)) in (errno.EPERM, errno.EROFS)"
        );
        run_python(&environment, &code).await;
        assert_eq!(read_change_times(), before);
    }
}

#[tokio::test]
async fn metadata_inside_can_be_changed() {
    for tier in list_confining_tiers() {
        let environment = create_environment(tier, Network::None).await;
        let line = "mkdir d && cd d && echo 'echo ran' >f && chmod +x f && touch -d @5 f && ln -s /usr link && \
            touch -h -d @7 link && cp -a . ../copy && tar cf - . | tar xf - -C $TMPDIR && $TMPDIR/f && \
            stat -c %Y ../copy/f ../copy/link";
        assert_eq!(assert_succeeds(&environment, line).await, "ran\n5\n7\n");
        let code = "import ctypes
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
descriptor = os.open('d/f', os.O_RDONLY)
for mode, target in enumerate(['d/f', descriptor, f'/proc/self/fd/{descriptor}'], 0o600):
    os.chmod(target, mode)
    os.utime(target, ns=(1, mode))
    os.chown(target, -1, os.getgid())
    assert (os.stat('d/f').st_mode & 0o777, os.stat('d/f').st_mtime_ns) == (mode, mode)
if get_errno(os.setxattr, 'd/f', 'user.name', b'value') != errno.ENOTSUP:
    assert os.getxattr('d/f', 'user.name') == b'value'
    os.removexattr('d/f', 'user.name')
assert get_errno(os.chmod, 'missing', 0) == get_errno(os.chmod, '', 0) == errno.ENOENT";
        run_python(&environment, code).await;
    }
}

#[tokio::test]
async fn wildcard_listener_is_bound_to_loopback() {
    if !list_confining_tiers().contains(&Tier::Landlock) {
        return;
    }
    let code = "bound, unbound = socket.socket(), socket.socket()
bound.bind(('0.0.0.0', int(os.environ['PORT'])))
for server in bound, unbound:
    server.listen()
    assert server.getsockname()[0] == '127.0.0.1'
if socket.has_dualstack_ipv6():
    server = socket.create_server(('::', 0), family=socket.AF_INET6, dualstack_ipv6=True)
    assert server.getsockname()[0] == '::ffff:127.0.0.1'
    for host in '127.0.0.1', '::1':
        socket.create_connection((host, server.getsockname()[1]))";
    run_python(
        &create_environment(Tier::Landlock, Network::Loopback).await,
        code,
    )
    .await;
}

#[tokio::test]
async fn environment_connects_only_to_its_own_open_listeners() {
    for tier in list_confining_tiers() {
        let environment = create_environment(tier, Network::None).await;
        let outside = TcpListener::bind("127.0.0.1:0").unwrap();
        let same_port_outside = TcpListener::bind(("127.0.0.2", environment.get_port())).unwrap();
        let code = format!(
            "def exchange(server, address):
    client = socket.socket(server.family)
    client.connect(address)
    client.sendall(b'x')
    client.close()
    assert server.accept()[0].makefile().read() == 'x'
own = socket.create_server(('127.0.0.1', int(os.environ['PORT'])))
assert get_errno(socket.socket().connect, ('127.0.0.2', own.getsockname()[1])) == errno.ECONNREFUSED
busy = ('127.0.0.1', {})
assert get_errno(socket.socket().connect, busy) == errno.ECONNREFUSED
with socket.create_server(busy, reuse_port=True) as server:
    exchange(server, busy)
    assert get_errno(socket.socket().bind, busy) == errno.EADDRINUSE
assert get_errno(socket.socket().connect, busy) == errno.ECONNREFUSED
for _ in range(100):
    with socket.socket() as probe:
        probe.bind(('', 0))
        address = probe.getsockname()
with socket.create_server(address) as server:
    exchange(server, address)
for name in 'relative.sock', tempfile.mktemp(), '\\0' + tempfile.mktemp():
    server = socket.socket(socket.AF_UNIX)
    server.bind(name)
    server.listen()
    exchange(server, server.getsockname())",
            outside.local_addr().unwrap().port()
        );
        run_python(&environment, &code).await;
        for listener in [outside, same_port_outside] {
            listener.set_nonblocking(true).unwrap();
            assert!(listener.accept().is_err());
        }
        assert_eq!(environment.take_tier_limitation(), None);
    }
}

#[tokio::test]
async fn listener_is_reachable_from_other_commands_of_its_environment_only() {
    for tier in list_confining_tiers() {
        let sandbox = start_sandbox(create_options(tier, &[])).await;
        let [own, other_environment] = [(); 2].map(|()| {
            sandbox
                .create_environment(&SandboxPolicy::default())
                .unwrap()
        });
        let code = "server = socket.create_server(('', 0)); print(server.getsockname()[1], flush=True); time.sleep(300)";
        let server = own
            .spawn_process(CommandSpec::from_shell_line(&write_python(
                &own,
                "server.py",
                code,
            )))
            .await
            .unwrap();
        wait_until("the server prints its port", async || {
            server.get_stderr().ends_with('\n')
        })
        .await;
        let connect = format!(
            "python3 -c 'import socket; socket.socket().connect((\"127.0.0.1\", {}))'",
            server.get_stderr().trim()
        );
        assert_succeeds(&own, &connect).await;
        assert!(
            assert_fails(&other_environment, &connect)
                .await
                .contains("ConnectionRefusedError")
        );
    }
}

/// The broker connects from outside the Landlock domain, so no Landlock ABI has a part in these
/// refusals.
#[tokio::test]
async fn unix_sockets_outside_are_unreachable_with_every_network() {
    let directory = tempfile::tempdir().unwrap();
    let [stream_path, datagram_path] =
        ["stream", "datagram"].map(|name| format!("{}/{name}", directory.path().display()));
    let datagram = UnixDatagram::bind(&datagram_path).unwrap();
    let abstract_address = SocketAddr::from_abstract_name(&stream_path).unwrap();
    let listeners = [
        UnixListener::bind(&stream_path).unwrap(),
        UnixListener::bind_addr(&abstract_address).unwrap(),
    ];
    for tier in list_confining_tiers() {
        for network in [Network::None, Network::Loopback, Network::Host] {
            let code = format!(
                "os.symlink('{stream_path}', 'link')
for address in ['{stream_path}', 'link'] + ['\\0{stream_path}'] * {}:
    assert get_errno(socket.socket(socket.AF_UNIX).connect, address), address
assert get_errno(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto, b'x', '{datagram_path}')",
                // Namespaces with the host's network depend on Linux 6.12 for abstract sockets.
                u8::from(tier == Tier::Landlock || network != Network::Host)
            );
            run_python(&create_environment(tier, network).await, &code).await;
        }
    }
    for listener in listeners {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
    datagram.set_nonblocking(true).unwrap();
    assert!(datagram.recv(&mut [0]).is_err());
}

#[tokio::test]
async fn multiprocessing_works_with_every_start_method() {
    let code = "import multiprocessing, multiprocessing.shared_memory
if __name__ == '__main__':
    for method in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context(method)
        with context.Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    assert multiprocessing.Value('i', 3).value == 3
    with multiprocessing.Manager() as manager:
        assert manager.list([4])[0] == 4
    memory = multiprocessing.shared_memory.SharedMemory(create=True, size=16)
    memory.buf[0] = 5
    reopened = multiprocessing.shared_memory.SharedMemory(memory.name)
    assert reopened.buf[0] == 5
    memory.unlink()";
    for tier in list_confining_tiers() {
        let environment = create_environment(tier, Network::None).await;
        assert_eq!(run_python(&environment, code).await, "");
        assert_eq!(environment.take_tier_limitation(), None);
    }
}

#[tokio::test]
async fn files_move_between_temporary_directory_and_workspace() {
    let code = "path = tempfile.mkstemp()[1]
os.mkdir('nested')
os.link(path, 'linked')
os.replace(path, 'nested/file')
assert os.path.samefile('linked', 'nested/file') and not os.path.exists(path)
os.rename('nested', path)
assert os.listdir(path) == ['file']
assert get_errno(os.rename, 'missing', path + '/other') == errno.ENOENT
assert get_errno(os.rename, os.environ['TMPDIR'], 'moved')
assert get_errno(os.rename, 'linked', os.environ['TMPDIR'] + '/../escaped')";
    for tier in list_confining_tiers() {
        run_python(&create_environment(tier, Network::None).await, code).await;
    }
}

#[tokio::test]
async fn limitation_is_reported_only_for_refused_system_calls() {
    let name = format!("limitation-test-{}", std::process::id());
    for tier in list_confining_tiers() {
        let environment = create_environment(tier, Network::None).await;
        for (code, limitation) in [
            (
                format!("open('/tmp/{name}', 'w')"),
                TierLimitation::LiteralTmp,
            ),
            (
                format!("os.chdir('/tmp'); os.makedirs('{name}.d/nested')"),
                TierLimitation::LiteralTmp,
            ),
            (
                format!("open('/dev/shm/{name}', 'w')"),
                TierLimitation::LiteralDevShm,
            ),
            (
                "socket.socket(type=socket.SOCK_DGRAM).bind(('127.0.0.1', 0))".into(),
                TierLimitation::DatagramSocket,
            ),
            (
                "socket.socketpair(type=socket.SOCK_DGRAM)".into(),
                TierLimitation::DatagramSocket,
            ),
            (
                format!("open('moved', 'w'); os.rename('moved', '/tmp/{name}')"),
                TierLimitation::LiteralTmp,
            ),
            ("os.openpty()".into(), TierLimitation::PseudoTerminal),
            (
                "import ctypes; assert ctypes.CDLL(None).semget(0, 1, 0o600) >= 0".into(),
                TierLimitation::SystemVIpc,
            ),
        ] {
            let output = environment
                .run_shell(&write_python(&environment, "main.py", &code), TIMEOUT)
                .await
                .unwrap();
            let expected = (tier == Tier::Landlock).then_some(limitation);
            assert_eq!(environment.take_tier_limitation(), expected, "{code}");
            assert_eq!(
                output.exit == ProcessExit::Code(0),
                expected.is_none(),
                "{output:?}"
            );
        }
        assert_fails(
            &environment,
            "mkdir -p $TMPDIR/a/b; echo \"Permission denied: '/tmp/x'\"; cat /tmp/missing",
        )
        .await;
        assert_eq!(environment.take_tier_limitation(), None);
    }
}

#[tokio::test]
async fn recovered_probes_and_tier_independent_errors_are_not_limitations() {
    let code = "import ctypes, subprocess, _posixshmem
libc = ctypes.CDLL(None, use_errno=True)
subprocess.run([sys.executable, '-c', 'import tempfile; tempfile.mkstemp()'], env={}, check=True)
get_errno(os.mkdir, '/tmp/node-compile-cache')
libc.tmpfile.restype = ctypes.c_void_p
assert libc.tmpfile()
assert libc.shmget(12345, 0, 0) == -1 and ctypes.get_errno() == errno.ENOENT
os.write(_posixshmem.shm_open('/segment', os.O_RDWR | os.O_CREAT), b'value')
assert os.read(_posixshmem.shm_open('/segment', os.O_RDONLY), 9) == b'value'";
    for tier in list_confining_tiers() {
        let environment = create_environment(tier, Network::None).await;
        run_python(&environment, code).await;
        assert_eq!(environment.take_tier_limitation(), None);
    }
}

#[tokio::test]
async fn shut_down_listener_gives_no_access_to_next_owner_of_its_port() {
    let code = "server = socket.create_server(('127.0.0.1', int(os.environ['PORT'])))
server.shutdown(socket.SHUT_RD)
open('released', 'w')
while not os.path.exists('taken'):
    time.sleep(0.01)
assert get_errno(socket.socket().connect, server.getsockname()) == errno.ECONNREFUSED";
    if !list_confining_tiers().contains(&Tier::Landlock) {
        return;
    }
    let environment = create_environment(Tier::Landlock, Network::Loopback).await;
    let workspace = environment.get_workspace_path();
    let take_port = async {
        wait_until("the port is released", async || {
            workspace.join("released").exists()
        })
        .await;
        let listener = TcpListener::bind(("127.0.0.1", environment.get_port())).unwrap();
        write_file(workspace, "taken", "");
        listener
    };
    let (_, listener) = tokio::join!(run_python(&environment, code), take_port);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn pipe_metadata_can_be_changed_only_by_its_holder() {
    if !list_confining_tiers().contains(&Tier::Landlock) {
        return;
    }
    let sandbox = start_sandbox(create_options(Tier::Landlock, &[])).await;
    let [environment, other_environment] = [(); 2].map(|()| {
        sandbox
            .create_environment(&SandboxPolicy::default())
            .unwrap()
    });
    let command = CommandSpec::from_shell_line("echo $$; exec sleep 300");
    let holder = other_environment.spawn_process(command).await.unwrap();
    wait_until("the holder prints its PID", async || {
        holder.get_stderr().ends_with('\n')
    })
    .await;
    let code = format!(
        "os.fchmod(os.pipe()[0], 0o600)
assert get_errno(os.chmod, '/proc/{}/fd/1', 0) in (errno.EPERM, errno.EACCES)",
        holder.get_stderr().trim()
    );
    run_python(&environment, &code).await;
}

#[tokio::test]
async fn lease_on_shared_memory_does_not_block_broker() {
    let code = "import fcntl, signal
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open('/dev/shm/leased', os.O_RDWR | os.O_CREAT), fcntl.F_SETLEASE, fcntl.F_WRLCK)
assert get_errno(os.open, '/dev/shm/leased', os.O_RDWR) == errno.EAGAIN";
    if list_confining_tiers().contains(&Tier::Landlock) {
        run_python(
            &create_environment(Tier::Landlock, Network::None).await,
            code,
        )
        .await;
    }
}

#[tokio::test]
async fn blocked_connects_are_limited() {
    let code = "import queue, threading
threading.stack_size(256 << 10)
server = socket.socket(socket.AF_UNIX)
server.bind('full.sock')
server.listen(0)
clients = [socket.socket(socket.AF_UNIX) for _ in range(1030)]
errors = queue.Queue()
for client in clients:
    threading.Thread(target=lambda client=client: errors.put(get_errno(client.connect, 'full.sock')), daemon=True).start()
while errors.get() != errno.EAGAIN:
    pass
os._exit(0)";
    if list_confining_tiers().contains(&Tier::Landlock) {
        run_python(
            &create_environment(Tier::Landlock, Network::None).await,
            code,
        )
        .await;
    }
}
