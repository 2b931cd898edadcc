package store

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"culvert/checkpoint"
	"culvert/internal/retry"
)

// A staged file lies beside its final name, and so on the same file system. Hive, Spark and
// shells skip the leading dot, and no glob for a data format matches the suffix.
const stagedPrefix, stagedSuffix = ".culvert-", ".staged"

// maxDescriptors is how many staged files stay open between writes. The rest gather
// small writes up to reopenBytes, and reopen for those.
const maxDescriptors, reopenBytes = 128, 32 << 10

const writebackBytes = 4 << 20

// Fsync is every sync of a file or folder. Only the simulation replaces it, to learn what a power cut would spare.
var Fsync = (*os.File).Sync

type local struct {
	mode        fs.FileMode
	descriptors atomic.Int32
	// folders is held while folders come or go, so that whoever finds something in one knows it to be durable.
	folders sync.Mutex
}

// NewLocal returns the local disk, whose paths are absolute. Files get mode, less the umask,
// and folders can be entered by whoever may read the files.
func NewLocal(mode fs.FileMode) Store { return &local{mode: mode} }

func stagedName(folder, id string) string {
	return filepath.Join(folder, stagedPrefix+id+stagedSuffix)
}

func (l *local) Create(_ context.Context, f checkpoint.FileCommitInfo, record func(checkpoint.FileCommitInfo) error) (File, error) {
	f.Staging, f.Size, f.Checksum = stagedName(filepath.Dir(f.Path), f.ID), 0, 0
	if err := record(f); err != nil {
		return nil, err
	}
	return l.create(f)
}

func (l *local) create(f checkpoint.FileCommitInfo) (File, error) {
	l.folders.Lock()
	defer l.folders.Unlock()
	if err := l.readyFolder(filepath.Dir(f.Staging)); err != nil {
		return nil, explainFull(err)
	}
	handle, err := os.OpenFile(f.Staging, os.O_WRONLY|os.O_CREATE|os.O_EXCL, l.mode)
	if err != nil {
		return nil, explainFull(err)
	}
	l.descriptors.Add(1)
	file := &localFile{disk: l, info: f, handle: handle}
	return file, file.shareDescriptors()
}

// readyFolder makes a folder, and its name durable, for the caller to put something in it.
// Only an empty folder's name may be unsynced, whether it is new or a process died after making it.
func (l *local) readyFolder(path string) error {
	if err := l.makeFolder(path); err != nil || !isEmpty(path) {
		return err
	}
	// If we cannot read the parent, it is not one of ours.
	if err := syncFolder(filepath.Dir(path)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func (l *local) makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := l.readyFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, l.mode|(l.mode&0o444)>>2); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func isEmpty(folder string) bool {
	entries, err := os.Open(folder)
	if err != nil {
		return false
	}
	defer entries.Close()
	_, err = entries.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func (l *local) Publish(ctx context.Context, files []checkpoint.FileCommitInfo) error {
	if err := InParallel(ctx, files, publishLocal); err != nil {
		return explainFull(err)
	}
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return syncParents(ctx, paths)
}

// publishLocal links and then unlinks, because a rename would replace a file that is there.
func publishLocal(f checkpoint.FileCommitInfo) error {
	if staged, err := os.Stat(f.Staging); err == nil && staged.Size() != f.Size {
		return lost(f, fmt.Sprintf("its staged copy %s has %d bytes, not %d", f.Staging, staged.Size(), f.Size))
	}
	err := os.Link(f.Staging, f.Path)
	switch {
	case errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrNotExist):
		err = confirmPublished(f)
	case errors.Is(err, syscall.EPERM), errors.Is(err, errors.ErrUnsupported):
		// The file system has no hard links. The kernel says so only after finding the name free.
		err = os.Rename(f.Staging, f.Path)
	}
	if err != nil {
		return err
	}
	return removeLocal(f.Staging)
}

// confirmPublished succeeds if the final path holds what was sealed.
func confirmPublished(f checkpoint.FileCommitInfo) error {
	size, checksum, err := Measure(context.Background(), new(local), f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return lost(f, "its staged copy "+f.Staging+" is gone")
	} else if err == nil && (size != f.Size || checksum != f.Checksum) {
		return taken(f)
	}
	return err
}

func lost(f checkpoint.FileCommitInfo, how string) error {
	return retry.Permanent(fmt.Errorf("cannot publish %s (%d rows): %s. Its rows were checkpointed, "+
		"so put the file back, or run `culvert state rewind` to read them again from the source", f.Path, f.Rows, how))
}

func taken(f checkpoint.FileCommitInfo) error {
	return retry.Permanent(fmt.Errorf("cannot publish %s: a different file has that name. Move it away and run the job again", f.Path))
}

// Discard is durable, because the journal then forgets the files, and a power cut would bring them back for good.
func (l *local) Discard(ctx context.Context, files []checkpoint.FileCommitInfo) error {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = stagedName(filepath.Dir(f.Path), f.ID)
	}
	return l.Remove(ctx, paths)
}

func removeLocal(path string) error {
	if err := os.Remove(path); !isAbsent(err) {
		return err
	}
	return nil
}

// isAbsent reports whether a path is gone, or could never be created.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	// Some network file systems cannot sync a folder, and say so with EINVAL.
	if err := Fsync(folder); err != nil && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

func explainFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w. Free some space, and the job can resume from its last checkpoint", err)
	}
	return err
}

type localFile struct {
	disk     *local
	info     checkpoint.FileCommitInfo
	handle   *os.File // nil while the descriptor is given up
	gathered []byte
	sent     int64 // bytes that the disk was asked to take
}

func (f *localFile) Write(p []byte) (int, error) {
	f.info.Size += int64(len(p))
	f.info.Checksum = crc32.Update(f.info.Checksum, castagnoli, p)
	if f.handle == nil && len(f.gathered)+len(p) <= reopenBytes {
		f.gathered = append(f.gathered, p...)
		return len(p), nil
	}
	if err := f.reopen(); err != nil {
		return 0, err
	}
	if n, err := f.handle.Write(p); err != nil {
		return n, explainFull(err)
	}
	if unsent := f.info.Size - f.sent; unsent >= writebackBytes {
		startWriteback(f.handle, f.sent, unsent)
		f.sent = f.info.Size
	}
	return len(p), f.shareDescriptors()
}

// reopen leaves the file with a descriptor, and with nothing gathered.
func (f *localFile) reopen() (err error) {
	if f.handle != nil {
		return nil
	}
	if f.handle, err = os.OpenFile(f.info.Staging, os.O_WRONLY|os.O_APPEND, 0); err != nil {
		return err
	}
	f.disk.descriptors.Add(1)
	_, err = f.handle.Write(f.gathered)
	f.gathered = nil
	return explainFull(err)
}

func (f *localFile) shareDescriptors() error {
	if f.disk.descriptors.Load() <= maxDescriptors {
		return nil
	}
	return f.Spill()
}

func (f *localFile) Buffered() int { return cap(f.gathered) }

func (f *localFile) Spill() error {
	if len(f.gathered) > 0 {
		if err := f.reopen(); err != nil {
			return err
		}
	}
	if f.handle == nil {
		return nil
	}
	err := f.handle.Close()
	f.handle = nil
	f.disk.descriptors.Add(-1)
	return explainFull(err)
}

func (f *localFile) Seal() (checkpoint.FileCommitInfo, error) {
	if err := f.reopen(); err != nil {
		return f.info, err
	}
	if err := errors.Join(explainFull(Fsync(f.handle)), f.Spill()); err != nil {
		return f.info, err
	}
	// A file that was deleted while open took every write. It must not reach a checkpoint.
	if _, err := os.Stat(f.info.Staging); err != nil {
		return f.info, err
	}
	return f.info, syncFolder(filepath.Dir(f.info.Staging))
}

func (f *localFile) Abandon() {
	f.gathered = nil
	_ = f.Spill()
}
