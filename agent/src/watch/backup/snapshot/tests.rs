use std::io::{Write, repeat};

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use super::sample::*;
use super::*;

fn read_from(mut source: impl Read) -> Result<Contents, Error> {
    read(&mut source, Some(&keys()), &mut |_| Ok(()))
}

fn damage(source: impl Read) -> String {
    match read_from(source) {
        Err(Error::Corrupt(why)) => why,
        other => panic!("{other:?}"),
    }
}

fn with_hash(database: Vec<u8>) -> Vec<u8> {
    let hash = ring::digest::digest(&ring::digest::SHA256, &database);
    [&database, hash.as_ref()].concat()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn free_pages_old_revisions_and_deleted_keys_do_not_count() {
    let expected = Contents {
        size: 8 * PAGE as u64,
        has_hash: true,
        origin: Origin::Copy,
        revision: 20,
        kube_system: KubeSystem::Uid("a-a".into()),
        secrets: 2,
        encrypted: 2,
        unknown_keys: None,
        wrong_keys: None,
    };
    assert_eq!(read_from(&with_hash(usual())[..]).unwrap(), expected);
    let copy = usual().into_iter().chain([0; 9 * PAGE]).collect::<Vec<_>>();
    assert_eq!(read_from(&copy[..]).unwrap(), Contents { has_hash: false, ..expected });
}

#[test]
fn the_meta_pages_tell_a_snapshot_without_its_hash_from_a_copy_where_they_can() {
    for (transactions, origin) in
        [([7, 6], Origin::Snapshot), ([8, 7], Origin::Either), ([8, 9], Origin::Copy)]
    {
        let mut file = usual();
        for (start, transaction) in [16, PAGE + 16].into_iter().zip(transactions) {
            file[start + 48] = transaction;
            let checksum = bolt::checksum(&file[start..][..56]);
            file[start + 56..][..8].copy_from_slice(&checksum.to_le_bytes());
        }
        assert_eq!(read_from(&file[..]).unwrap().origin, origin);
    }
}

#[test]
fn live_values_name_their_keys_in_an_inline_bucket_too() {
    let values = [
        put(2, "secrets/n/a", b"k8s:enc:kms:v2:old:\xff"),
        put(3, "secrets/n/b", b"k8s:enc:kms:v2:old:\xff"),
        put(4, "secrets/n/c", b"k8s:enc:aescbc:v1:k:0123456789abcdef0123456789abcdef"),
        (false, revision(99), Vec::new()),
    ];
    let contents = read_from(&database(&[leaf(&[bucket("key", 0, &leaf(&values))])])[..]).unwrap();
    assert_eq!((contents.revision, contents.secrets, contents.kube_system), (99, 3, KubeSystem::Absent));
    assert!(contents.unknown_keys.unwrap().contains("kms:old for 2 secrets"));
    assert!(contents.wrong_keys.unwrap().contains("aescbc:k for 1 secret"));
}

#[test]
fn a_leaf_is_read_across_windows_and_a_free_page_hides_none_behind_it() {
    let secret = |main, size| {
        put(main, &format!("secrets/n/{main}"), &[&b"k8s:enc:kms:v2:new:"[..], &vec![0; size]].concat())
    };
    // The second element begins at each distance from the end of the first window.
    for size in (0..400).step_by(7).map(|less| (256 << 10) - 4 * PAGE - less) {
        let large =
            leaf(&[secret(2, size), kube_system(3, "a-a", 300_000), secret(4, 700_000), secret(5, 1)]);
        let mut file =
            database(&[leaf(&[bucket("key", 4, &[])]), leaf(&[secret(1, 1), secret(2, 1)]), large]);
        // The free page 3 claims to cover 100 more, with its last element far into them.
        file[3 * PAGE + 12] = 100;
        file[3 * PAGE + 38] = 5;
        let contents = read_from(&file[..]).unwrap();
        assert_eq!(
            (contents.revision, contents.secrets, contents.kube_system),
            (5, 3, KubeSystem::Uid("a-a".into()))
        );
    }
}

#[test]
fn a_damaged_tree_is_found_without_a_hash() {
    let (root, value) = (leaf(&[bucket("key", 3, &[])]), |main| leaf(&[put(main, "a/b", b"")]));
    for (pages, words) in [
        (vec![root.clone(), branch(&[3])], "page 3 is used twice"),
        (vec![root.clone(), branch(&[4, 4]), value(2)], "page 4 is used twice"),
        (vec![root.clone(), branch(&[1 << 40])], "beyond the end"),
        (vec![root.clone(), branch(&[1])], "page 1 is not a valid page"),
        (vec![root.clone(), branch(&[])], "page 3 is not a valid page"),
        (vec![root.clone(), branch(&[4, 5]), value(3), value(2)], "page 5 is out of order"),
        (vec![root.clone(), leaf(&[(false, revision(2), b"\xff\xff".into())])], "damaged revision"),
        (vec![root.clone(), leaf(&[(false, revision(2), put(3, "a/b", b"").2)])], "damaged revision"),
        (vec![leaf(&[bucket("lease", 2, &[])])], "page 2 is used twice"),
        (vec![leaf(&[bucket("other", 0, &leaf(&[]))])], "not etcd's"),
    ] {
        let why = damage(&database(&pages)[..]);
        assert!(why.contains(words), "{why}");
    }
}

#[test]
fn every_cut_of_a_compressed_snapshot_is_damage() {
    let snapshot = with_hash(usual());
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(&snapshot).unwrap();
    for file in [gzip(&snapshot), zlib.finish().unwrap(), zstd(&snapshot)] {
        assert!(read_from(&file[..]).unwrap().has_hash);
        (0..file.len()).for_each(|length| drop(damage(&file[..length])));
    }
    let (first, second) = snapshot.split_at(9000);
    assert!(read_from(&[gzip(first), gzip(second)].concat()[..]).is_ok());
    let skipped = b"\x50\x2a\x4d\x18\x04\0\0\0size";
    assert!(read_from(&[skipped, &zstd(first)[..], skipped, &zstd(second)].concat()[..]).unwrap().has_hash);
    assert!(damage(&gzip(first)[..]).contains("cut short, at 9000 of 32768 bytes"));
}

#[test]
fn what_never_ends_is_refused_early() {
    assert!(damage(repeat(0)).contains("does not begin"));
    assert!(damage(usual().chain(repeat(0))).contains("far beyond the 32 KiB"));
    let empty_blocks = [&gzip(b"")[..10], &b"\0\0\0\xff\xff".repeat(1 << 20)].concat();
    assert!(damage(&empty_blocks[..]).contains("holds nothing"));
    let mut huge = usual();
    set_page_count(&mut huge, u64::MAX);
    assert!(
        matches!(read_from(huge.chain(repeat(0))), Err(Error::Unsupported(why)) if why.contains("16 GiB"))
    );
    assert!(
        matches!(read_from(&b"\x28\xb5\x2f\xfd\0\x88"[..]), Err(Error::Unsupported(why)) if why.contains("128 MiB"))
    );
}

#[test]
fn a_source_that_fails_is_not_damage() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other(Error::Interrupted("reset".into())))
        }
    }
    for file in [usual(), gzip(&usual()), zstd(&usual())] {
        for length in [0, 3, 7, 100, file.len()] {
            assert!(
                matches!(read_from(file[..length].chain(Failing)), Err(Error::Interrupted(_))),
                "{length}"
            );
        }
    }
}

#[test]
fn no_changed_byte_makes_the_reader_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let change = |_| [random.u8(0..8) << 4, random.u8(..), random.u8(..)];
        read_changed(&(0..3).flat_map(change).collect::<Vec<_>>());
    }
}
