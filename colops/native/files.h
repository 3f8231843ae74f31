// Reads and writes files on disk. A thread opens a file when it gets to it, so a read may have more files than a
// process can open, and threads do not contend for one descriptor, which would take most of the time of a short read.
#pragma once

// A read returns 0, -errno, or this if the file is no longer the one that was found.
ABI constexpr i64 FILE_CHANGED = 100000;
constexpr i64 IN_MEMORY = -1;

// What `stat` said when a file was found. Its path follows the struct, and ends with a zero byte.
ABI struct DiskFile {
  i64 size;
  i64 mtime_ns;
  i64 ctime_ns;
  u64 inode;
  u32 mode;
  u32 uid;
  u32 gid;
  u32 links;
  i64 is_from_this_machine;  // another machine may have other inodes for the same file
};

inline i64 nanoseconds(timespec time) { return u64(time.tv_sec) * 1000000000 + time.tv_nsec; }

inline DiskFile disk_file_of(const struct stat& s) {
  return {s.st_size, nanoseconds(s.st_mtim), nanoseconds(s.st_ctim), s.st_ino, s.st_mode, s.st_uid, s.st_gid,
          u32(s.st_nlink), true};
}

inline bool has_changed(const DiskFile& then, const struct stat& now) {
  if (now.st_size != then.size || nanoseconds(now.st_mtim) != then.mtime_ns) return true;
  if (!then.is_from_this_machine) return false;
  // Tools that copy a file can set its modification time, but not its ctime. A chmod, a chown or a new hard link moves
  // the ctime too, and is harmless.
  bool has_same_owners = now.st_uid == then.uid && now.st_gid == then.gid;
  bool has_same_attributes = has_same_owners && now.st_mode == then.mode && now.st_nlink == then.links;
  return now.st_ino != then.inode || (nanoseconds(now.st_ctim) != then.ctime_ns && has_same_attributes);
}

// Reads for one thread, and keeps the last file open.
class FileReader {
 public:
  FileReader() = default;
  FileReader(const FileReader&) = delete;
  ~FileReader() { close_file(); }

  // Reads from offset `from` of the `DiskFile` at the address `file`. If `file` is IN_MEMORY, `from` is an address.
  i64 read(i64 file, u64 from, u8* to, i64 size) {
    if (file == IN_MEMORY) return memcpy(to, (const void*)from, size), 0;
    if (i64 error = file == opened ? 0 : open_file(file)) return error;
    while (size > 0) {
      i64 got = pread(descriptor, to, size, from);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) return got < 0 ? -errno : FILE_CHANGED;
      from += got, to += got, size -= got;
    }
    return 0;
  }

 private:
  i64 opened = IN_MEMORY;
  int descriptor = -1;

  void close_file() {
    if (descriptor >= 0) close(descriptor);
    opened = IN_MEMORY, descriptor = -1;
  }

  i64 open_file(i64 file) {
    close_file();
    const DiskFile* found = (const DiskFile*)file;
    struct stat now;
    do descriptor = open((const char*)(found + 1), O_RDONLY | O_CLOEXEC);
    while (descriptor < 0 && errno == EINTR);
    if (descriptor < 0 || fstat(descriptor, &now)) return -errno;
    if (has_changed(*found, now)) return FILE_CHANGED;
    opened = file;
    return 0;
  }
};

// A file that exists, and is being written. Its path follows the struct, and ends with a zero byte.
ABI struct WrittenDiskFile {
  i64 will_be_synced;  // its bytes then start for the disk at once, so that the sync has little left to wait for
};

// Writes for one thread, and keeps the last file open. Each method returns 0 or -errno.
class FileWriter {
 public:
  FileWriter() = default;
  FileWriter(const FileWriter&) = delete;
  ~FileWriter() { close_file(); }

  // Writes at offset `to` of the `WrittenDiskFile` at the address `file`, or to memory if that is IN_MEMORY.
  i64 write(i64 file, u64 to, const u8* from, i64 size) {
    if (file == IN_MEMORY) return memcpy((void*)to, from, size), 0;
    if (i64 error = file == opened ? 0 : open_file(file)) return error;
    while (size > 0) {
      i64 done = pwrite(descriptor, from, size, to);
      if (done < 0 && errno == EINTR) continue;
      if (done <= 0) return done < 0 ? -errno : -ENOSPC;
      if (((const WrittenDiskFile*)file)->will_be_synced)
        sync_file_range(descriptor, to, done, SYNC_FILE_RANGE_WRITE);  // the sync reports any error
      to += done, from += done, size -= done;
    }
    return 0;
  }

  // Closes the open file. A network's file system may report a full disk only here.
  i64 close_file() {
    opened = IN_MEMORY;
    return descriptor >= 0 && close(std::exchange(descriptor, -1)) && errno != EINTR ? -errno : 0;
  }

 private:
  i64 opened = IN_MEMORY;
  int descriptor = -1;

  i64 open_file(i64 file) {
    if (i64 error = close_file()) return error;
    do descriptor = open((const char*)file + sizeof(WrittenDiskFile), O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    while (descriptor < 0 && errno == EINTR);
    if (descriptor < 0) return -errno;
    opened = file;
    return 0;
  }
};

EXPORT i64 colops_read_file(const DiskFile* file, u64 from, u8* to, i64 size) {
  return FileReader().read(i64(file), from, to, size);
}
