//! Copies a file's owner, group and permissions to the new file that replaces it.

use std::fs::{File, Metadata};
use std::io;

pub struct Access {
    found: Metadata,
    /// The access control list, as Linux stores it. It is empty if there is none.
    list: Vec<u8>,
}

impl Access {
    pub fn of(file: &File) -> io::Result<Access> {
        Ok(Access { found: file.metadata()?, list: acl::get(file) })
    }

    /// Gives `file` the old file's group, and its owner too if the process is allowed to, as root
    /// is.
    #[cfg(unix)]
    pub fn give_owners(&self, file: &File) -> io::Result<()> {
        use std::os::unix::fs::{MetadataExt, fchown};
        let (old, new) = (&self.found, file.metadata()?);
        // Losing the group is harmless if it has the same rights as everyone else, and no ACL.
        let group_matters = (old.mode() >> 3) & 7 != old.mode() & 7 || !self.list.is_empty();
        if new.gid() != old.gid()
            && let Err(error) = fchown(file, None, Some(old.gid()))
            && group_matters
        {
            return Err(io::Error::other(format!(
                "A new file cannot be given its group, {}: {error}. Remove it first, or save under another name",
                old.gid()
            )));
        }
        if new.uid() != old.uid() {
            _ = fchown(file, Some(old.uid()), None);
        }
        Ok(())
    }

    #[cfg(not(unix))]
    pub fn give_owners(&self, _: &File) -> io::Result<()> {
        Ok(())
    }

    pub fn give_permissions(&self, file: &File) -> io::Result<()> {
        acl::set(file, &self.list)?;
        // A file system without permissions refuses this, and then there are none to lose.
        _ = file.set_permissions(self.found.permissions());
        Ok(())
    }
}

/// Access control lists (ACLs). In a file that has one, the group bits of the mode are the most
/// that any entry grants. Copying only the mode would give that much to the whole group.
#[cfg(target_os = "linux")]
mod acl {
    use std::ffi::CStr;
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;

    const NAME: &CStr = c"system.posix_acl_access";
    /// Linux's limit for the value of an attribute.
    const MOST_BYTES: usize = 1 << 16;

    pub fn get(file: &File) -> Vec<u8> {
        let mut list = vec![0; MOST_BYTES];
        // SAFETY: the file is open, and `list` has room for that many bytes.
        let len = unsafe {
            libc::fgetxattr(file.as_raw_fd(), NAME.as_ptr(), list.as_mut_ptr().cast(), list.len())
        };
        list.truncate(len.max(0) as usize);
        list
    }

    /// An empty `list` removes the one that a new file may have inherited from its folder.
    pub fn set(file: &File, list: &[u8]) -> io::Result<()> {
        let (file, name) = (file.as_raw_fd(), NAME.as_ptr());
        // SAFETY: the file is open, and only the bytes of `list` are read.
        unsafe {
            if list.is_empty() {
                libc::fremovexattr(file, name);
            } else if libc::fsetxattr(file, name, list.as_ptr().cast(), list.len(), 0) != 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod acl {
    use std::fs::File;

    pub fn get(_: &File) -> Vec<u8> {
        Vec::new()
    }

    pub fn set(_: &File, _: &[u8]) -> std::io::Result<()> {
        Ok(())
    }
}
