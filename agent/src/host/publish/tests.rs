use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use super::*;

#[test]
fn every_kind_of_damage_is_put_right_and_no_symlink_is_followed() {
    let top = tempfile::tempdir().unwrap();
    let (run, victim) = (top.path().join("run"), top.path().join("victim"));
    let (dir, path) = (run.join("a/b"), run.join("a/b/file"));
    fs::create_dir(&victim).unwrap();
    fs::write(victim.join("file"), "theirs").unwrap();
    let publish = || ensure(&run, &path, b"ours", Access::own(0o640)).unwrap();
    let remove = || fs::remove_file(&path);
    let damages: [&dyn Fn() -> io::Result<()>; 9] = [
        &|| Ok(()),
        &remove,
        &|| fs::write(&path, ""),
        &|| fs::write(&path, "ours and more"),
        &|| fs::set_permissions(&path, Permissions::from_mode(0o644)),
        &|| remove().and(symlink(victim.join("file"), &path)),
        &|| remove().and(fs::create_dir(&path)),
        &|| remove().and(Ok(nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU)?)),
        &|| fs::remove_dir_all(&dir).and(symlink(&victim, &dir)),
    ];
    for damage in damages {
        damage().unwrap();
        assert!(!is_right(&path, b"ours", Access::own(0o640)));
        assert_eq!([publish(), publish()], [Outcome::Written, Outcome::AlreadyRight]);
        assert_eq!(fs::read(&path).unwrap(), b"ours");
        assert_eq!(path.symlink_metadata().unwrap().mode(), 0o100640);
        assert_eq!(dir.symlink_metadata().unwrap().mode(), 0o40755);
        assert_eq!(dir.read_dir().unwrap().count(), 1);
        assert_eq!(fs::read(victim.join("file")).unwrap(), b"theirs");
    }
}

#[test]
fn no_directory_is_made_outside_the_runtime_directory() {
    let top = tempfile::tempdir().unwrap();
    for path in ["etc/file", "run/../etc/file"] {
        assert!(ensure(&top.path().join("run"), &top.path().join(path), b"", Access::own(0o644)).is_err());
        assert!(!top.path().join("etc").exists());
    }
}

#[test]
fn writers_that_reach_one_file_under_two_names_leave_it_whole() {
    let top = tempfile::tempdir().unwrap();
    fs::create_dir(top.path().join("real")).unwrap();
    symlink("real", top.path().join("link")).unwrap();
    let write_often = |name, letter| {
        let (path, content) = (top.path().join(name), vec![letter; 256 << 10]);
        // Each change of mode forces a write.
        for mode in [0o644, 0o640].repeat(100) {
            ensure("/none".as_ref(), &path, &content, Access::own(mode)).unwrap();
            assert_eq!(path.metadata().unwrap().len(), content.len() as u64);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| write_often("link/file", b'a'));
        write_often("real/file", b'b');
    });
}
