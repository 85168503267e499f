// Reads and writes that carry on after signals and short counts.
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int64_t tg_file_read(int file, void *out_bytes, int64_t capacity) {
    int64_t done = 0;
    while (done < capacity) {
        ssize_t count = read(file, (char *)out_bytes + done, (size_t)(capacity - done));
        if (count > 0) {
            done += count;
        } else if (count == 0 || errno != EINTR) {
            break;
        }
    }
    return done;
}

int64_t tg_file_read_start(int folder, const char *name, void *out_bytes, int64_t capacity) {
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return 0;
    }
    int64_t count = tg_file_read(file, out_bytes, capacity);
    close(file);
    return count;
}

int64_t tg_file_write(int file, const void *bytes, int64_t count) {
    int64_t done = 0;
    while (done < count) {
        ssize_t written = write(file, (const char *)bytes + done, (size_t)(count - done));
        if (written >= 0) {
            done += written;
        } else if (errno != EINTR) {
            break;
        }
    }
    return done;
}

bool tg_file_create(int folder, const char *name, const void *bytes, int64_t count) {
    int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0) {
        return false;
    }
    bool written = tg_file_write(file, bytes, count) == count;
    if (close(file) == 0 && written) {
        return true;
    }
    int error = errno;
    unlinkat(folder, name, 0);
    errno = error;
    return false;
}
