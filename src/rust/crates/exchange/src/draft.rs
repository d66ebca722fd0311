//! Replacing a file atomically. The new contents go to a draft, which is a temporary file in the
//! same folder, and the draft is then renamed over the target.

#[cfg(not(windows))]
use std::fs::rename;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use mxnd_tensor::{Error, Kind, Result};

use crate::access::Access;

/// The most symbolic links to follow, which is also Linux's limit.
const MOST_LINKS: usize = 40;

pub struct Draft {
    pub file: File,
    name: Temporary,
    target: PathBuf,
    /// The owner and permissions of the file being replaced, if there is one.
    access: Option<Access>,
}

/// The path of a temporary file, which is removed on drop. It is set to `None` to keep the file.
struct Temporary(Option<PathBuf>);

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            _ = fs::remove_file(path);
        }
    }
}

pub(crate) fn failed(error: io::Error) -> Error {
    Error::new(Kind::File, format!("{error}."))
}

/// Follows any symbolic links at `path` to the final path, whether or not a file is there.
fn behind_links(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        if !path.is_symlink() {
            return Ok(path);
        }
        // A relative link starts from its own folder.
        path = path.with_file_name(fs::read_link(&path).map_err(failed)?);
    }
    Err(Error::new(Kind::File, format!("It is behind more than {MOST_LINKS} symbolic links.")))
}

/// The owner and permissions of the file at `path`, or `None` if there is no file yet. It fails
/// unless the file is an ordinary one that may be written.
fn replaced(path: &Path) -> Result<Option<Access>> {
    let refusal = || Error::new(Kind::File, "It is not an ordinary file that may be written.");
    // The system follows the links here, so its rules on whose links to trust apply.
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(failed(error)),
        Ok(found) if !found.is_file() => Err(refusal()),
        Ok(_) => {
            let old = OpenOptions::new().write(true).open(path).map_err(|_| refusal())?;
            Access::of(&old).map(Some).map_err(failed)
        }
    }
}

/// Creates a temporary file in the folder of `target`. `options` must refuse to open an existing
/// file.
fn create_beside(target: &Path, options: &OpenOptions) -> io::Result<(File, Temporary)> {
    let mut attempt = 0;
    loop {
        let name = target.with_file_name(format!(".mxnd-{}-{attempt}", std::process::id()));
        match options.open(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
            // Windows gives this error for a file that has been deleted but is still open.
            Err(error)
                if cfg!(windows)
                    && error.kind() == ErrorKind::PermissionDenied
                    && is_listed(&name) =>
            {
                attempt += 1
            }
            outcome => return Ok((outcome?, Temporary(Some(name)))),
        }
    }
}

/// Whether the folder of `path` lists it, which it does even for a file that cannot be opened.
fn is_listed(path: &Path) -> bool {
    fs::read_dir(path.with_file_name(".")).is_ok_and(|entries| {
        entries.flatten().any(|entry| Some(entry.file_name().as_os_str()) == path.file_name())
    })
}

/// Renames `draft` over `target`. Windows may refuse to replace a file that is mapped, but allows
/// renaming it. In that case the old file is moved aside first, and is deleted once the last array
/// that maps it has gone.
#[cfg(windows)]
fn rename(draft: &Path, target: &Path) -> io::Result<()> {
    use std::os::windows::fs::OpenOptionsExt;
    const DELETE_ON_CLOSE: u32 = 0x0400_0000;

    match fs::rename(draft, target) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
        outcome => return outcome,
    }
    let (placeholder, mut name) =
        create_beside(target, OpenOptions::new().write(true).create_new(true))?;
    drop(placeholder);
    fs::rename(target, name.0.as_ref().expect("a new name"))?;
    // The temporary file holds the user's old data from here on, so a failure must not remove it.
    let aside = name.0.take().expect("a new name");
    fs::rename(draft, target).inspect_err(|_| _ = fs::rename(&aside, target))?;
    _ = OpenOptions::new().read(true).custom_flags(DELETE_ON_CLOSE).open(&aside);
    Ok(())
}

impl Draft {
    /// An empty draft of `path`. If it is to replace a file, only its owner can open it.
    pub fn new(path: &Path) -> Result<Draft> {
        let (access, target) = (replaced(path)?, behind_links(path)?);
        let mut options = OpenOptions::new();
        options.write(true).create_new(true);
        #[cfg(unix)]
        if access.is_some() {
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        let (file, name) = create_beside(&target, &options).map_err(failed)?;
        let draft = Draft { file, name, target, access };
        if let Some(access) = &draft.access {
            access.give_owners(&draft.file).map_err(failed)?;
        }
        Ok(draft)
    }

    pub fn publish(mut self) -> Result<()> {
        if let Some(access) = &self.access {
            access.give_permissions(&self.file).map_err(failed)?;
        }
        self.file.sync_all().map_err(failed)?;
        rename(self.name.0.as_ref().expect("a draft"), &self.target).map_err(failed)?;
        self.name.0 = None;
        Ok(())
    }
}
