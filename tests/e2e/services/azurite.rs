//! Microsoft's Azure Blob emulator, with TLS and bearer tokens. Use it inside `sandbox::isolated`.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hostkeel_tests::certs::Certificate;
use hostkeel_tests::imds;
use hostkeel_tests::process::{Background, Output};
use hostkeel_tests::server::free_port;
use hostkeel_tests::wait;
use jiff::Timestamp;
use tempfile::TempDir;

pub struct Azurite {
    /// Of the storage account, with no final slash.
    pub url: String,
    /// The CA that signed its certificate.
    pub ca: PathBuf,
    _process: Background,
    _dir: TempDir,
}

impl Azurite {
    /// Starts it with one empty container.
    pub fn with_container(name: &str) -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let ca = Certificate::authority("azurite-ca", 2);
        let own = ca.issue(&["127.0.0.1"], 2);
        for (file, pem) in [("ca.pem", &ca.pem), ("cert.pem", &own.pem), ("key.pem", &own.key)] {
            fs::write(dir.path().join(file), pem).unwrap();
        }
        let mut command = Command::new("azurite-blob");
        command.args(["--oauth", "basic", "--cert", "cert.pem", "--key", "key.pem", "--silent"]);
        command.args(["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]);
        command.args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()]);
        let azurite = Self {
            url: format!("https://127.0.0.1:{port}/devstoreaccount1"),
            ca: dir.path().join("ca.pem"),
            _process: Background::spawn(command.current_dir(&dir).stdout(Stdio::null())),
            _dir: dir,
        };
        wait::until("Azurite listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        assert_eq!(azurite.put(&format!("{name}?restype=container"), &Self::token(), ""), 201);
        azurite
    }

    /// A token for the test's own calls, good for an hour.
    pub fn token() -> String {
        let now = Timestamp::now().as_second();
        imds::jwt("https://storage.azure.com/", None, now - 60, now + 3600)
    }

    /// Writes the blob `CONTAINER/NAME`, and gives the status.
    pub fn put(&self, path: &str, token: &str, content: &str) -> u16 {
        self.call(path, token, &["-XPUT", "-H", "x-ms-blob-type: BlockBlob", "--data-raw", content]).0
    }

    #[track_caller]
    pub fn put_file(&self, path: &str, file: &Path) {
        let arguments = ["-H", "x-ms-blob-type: BlockBlob", "-T", file.to_str().unwrap()];
        assert_eq!(self.call(path, &Self::token(), &arguments).0, 201);
    }

    /// The content of a blob that must be there.
    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let (status, content) = self.call(path, &Self::token(), &[]);
        assert_eq!(status, 200, "{path}: {content}");
        content
    }

    pub fn set_metadata(&self, path: &str) {
        let arguments = ["-XPUT", "-H", "x-ms-meta-keep: yes", "-H", "Content-Length: 0"];
        assert_eq!(self.call(&format!("{path}?comp=metadata"), &Self::token(), &arguments).0, 200);
    }

    pub fn delete(&self, path: &str) {
        assert_eq!(self.call(path, &Self::token(), &["-XDELETE"]).0, 202);
    }

    /// A `[backup.NAME]` section for `CONTAINER/PREFIX/`. More keys may follow it.
    pub fn section(&self, name: &str, path: &str, token: &str) -> String {
        format!(
            "[backup.{name}]\nurl = '{}/{path}'\nca = '{}'\ntoken = '{token}'\n",
            self.url,
            self.ca.display()
        )
    }

    fn call(&self, path: &str, token: &str, arguments: &[&str]) -> (u16, String) {
        let mut curl = Command::new("curl");
        curl.args([
            "-sS",
            "-w",
            "\n%{http_code}",
            "-H",
            "x-ms-version: 2021-12-02",
            "--oauth2-bearer",
            token,
        ]);
        curl.arg("--cacert").arg(&self.ca).args(arguments).arg(format!("{}/{path}", self.url));
        let output = Output::of(&mut curl).success();
        let (body, status) = output.rsplit_once('\n').unwrap();
        (status.parse().unwrap(), body.into())
    }
}
