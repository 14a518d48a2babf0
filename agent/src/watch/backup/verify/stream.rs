//! Feeds a file or a download to the snapshot reader, which runs on a thread of its own.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use tokio::sync::{mpsc, oneshot};

use crate::duration::{HOUR, MINUTE, SECOND, human};
use crate::host::lock;
use crate::host::writers::has_writer;
use crate::remote::etcd::encryption::Keys;
use crate::remote::http::Download;
use crate::text::bytes;
use crate::watch::backup::snapshot::{self, Contents, Error};

/// Uncompressed bytes a second in the daemon. That is a small share of a core, and of a cloud disk.
const PACED_RATE: f64 = (48 << 20) as f64;

/// A source that gives less than this in one period has stalled.
const MIN_PROGRESS: usize = 256 << 10;
const PROGRESS_PERIOD: Duration = Duration::from_secs(20);

const MAX_TIME: Duration = HOUR;

/// A writer that opens the file anew for each piece shows itself within this time.
const SETTLE_TIME: Duration = Duration::from_secs(2);

/// After this, a writer that still has the file open is taken to be stuck.
const MAX_WRITER_PAUSE: Duration = Duration::from_secs(5 * MINUTE.as_secs());

#[derive(Clone, Default)]
pub struct Reader {
    pub keys: Option<Arc<Keys>>,
    pub is_paced: bool,
}

type Outcome = Result<Contents, Error>;
type Progress<'a> = &'a mut dyn FnMut(usize) -> Result<(), Error>;
type Work = Box<dyn FnOnce(Option<&Keys>, Progress) -> Outcome + Send>;

impl Reader {
    /// With `settle`, a damaged file that is very new gets a moment in which to grow.
    pub async fn file(self, path: &Path, settle: bool) -> Outcome {
        /// The files that threads are reading. One that has just been stopped may still be among them.
        static OPEN: Mutex<Vec<Weak<PathBuf>>> = Mutex::new(Vec::new());
        let path = Arc::new(path.to_owned());
        {
            let mut open = lock(&OPEN);
            open.retain(|other| other.strong_count() > 0);
            if open.iter().filter_map(Weak::upgrade).filter(|other| *other == path).count() >= 2 {
                return Err(Error::Interrupted("earlier reads of it have not returned".into()));
            }
            open.push(Arc::downgrade(&path));
        }
        self.run(Box::new(move |keys, progress| read_file(&path, settle, keys, progress))).await
    }

    /// `length` is what the download must have, if that is known.
    pub async fn download(self, download: &mut Download, length: Option<u64>) -> Outcome {
        let (sender, receiver) = mpsc::channel(2);
        let mut pieces = Pieces { receiver, piece: Some(Bytes::new()) };
        let feed = async move {
            let mut received = 0;
            loop {
                let piece =
                    download.chunk().await.map_err(|error| format!("the download broke off: {error}"))?;
                received += piece.as_ref().map_or(0, Bytes::len) as u64;
                let is_last = piece.is_none();
                if let Some(length) =
                    length.filter(|&length| received > length || is_last && received < length)
                {
                    return Err(format!("the store sent {received} bytes, and it has listed {length}"));
                }
                if sender.send(piece).await.is_err() || is_last {
                    return std::future::pending().await;
                }
            }
        };
        tokio::select! {
            biased;
            failure = feed => failure.map_err(Error::Interrupted),
            outcome = self.run(Box::new(move |keys, progress| snapshot::read(&mut pieces, keys, progress))) => outcome,
        }
    }

    /// The thread ends at its next step once this future is dropped.
    async fn run(self, read: Work) -> Outcome {
        let (sender, mut receiver) = oneshot::channel();
        let done = Arc::new(AtomicUsize::new(0));
        let counter = done.clone();
        let work = move || {
            let mut step_began = Instant::now();
            let outcome = read(self.keys.as_deref(), &mut |length| {
                counter.fetch_add(length, Ordering::Relaxed);
                if self.is_paced {
                    // Each step is paced alone, so no burst follows a pause.
                    thread::sleep(
                        SECOND.mul_f64(length as f64 / PACED_RATE).saturating_sub(step_began.elapsed()),
                    );
                    step_began = Instant::now();
                }
                if sender.is_closed() { Err(abandoned()) } else { Ok(()) }
            });
            let _ = sender.send(outcome);
        };
        let thread = thread::Builder::new().name("verify".into()).spawn(work);
        thread.map_err(|error| Error::Interrupted(format!("cannot start a thread: {error}")))?;
        for _ in 0..MAX_TIME.as_secs() / PROGRESS_PERIOD.as_secs() {
            if let Ok(outcome) = tokio::time::timeout(PROGRESS_PERIOD, &mut receiver).await {
                return outcome.unwrap_or_else(|_| Err(Error::Interrupted("the reader has crashed".into())));
            }
            if done.swap(0, Ordering::Relaxed) < MIN_PROGRESS {
                let (least, period) = (bytes(MIN_PROGRESS as u64), human(PROGRESS_PERIOD));
                return Err(Error::Interrupted(format!("less than {least} of it came in {period}")));
            }
        }
        Err(Error::Interrupted(format!("reading it takes longer than the limit of {}", human(MAX_TIME))))
    }
}

fn abandoned() -> Error {
    Error::Interrupted("the read was stopped".into())
}

/// The thread's end of a download. `None` marks its proper end.
struct Pieces {
    receiver: mpsc::Receiver<Option<Bytes>>,
    piece: Option<Bytes>,
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.as_ref().is_some_and(Bytes::is_empty) {
            self.piece = self.receiver.blocking_recv().ok_or_else(|| io::Error::other(abandoned()))?;
        }
        self.piece.as_mut().map_or(Ok(0), |piece| piece.reader().read(buffer))
    }
}

/// Marks its failures, so that they are not taken for damage.
struct LocalFile<'a>(&'a File);

impl Read for LocalFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .map_err(|error| io::Error::new(error.kind(), Error::Interrupted(error.to_string())))
    }
}

fn read_file(path: &Path, settle: bool, keys: Option<&Keys>, progress: Progress) -> Outcome {
    let failed = |error: io::Error| Error::Interrupted(error.to_string());
    let file = File::open(path).map_err(failed)?;
    let before = file.metadata().map_err(failed)?;
    let outcome = snapshot::read(&mut LocalFile(&file), keys, progress);
    if !before.is_file() || !matches!(outcome, Err(Error::Corrupt(_)) | Ok(Contents { has_hash: false, .. }))
    {
        return outcome;
    }
    let age = before.modified().map_err(failed)?.elapsed().unwrap_or_default();
    if settle {
        thread::sleep(SETTLE_TIME.saturating_sub(age));
    }
    let state = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
    if state(&before) != state(&file.metadata().map_err(failed)?)
        || age < MAX_WRITER_PAUSE && has_writer(&file)
    {
        return Err(Error::Interrupted("it is still being written".into()));
    }
    outcome
}
