package store

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"culvert/checkpoint"
)

func (l *local) Open(_ context.Context, path string, offset int64) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if offset > 0 { // a pipe cannot seek, even to its start
		if _, err := file.Seek(offset, io.SeekStart); err != nil {
			file.Close()
			return nil, err
		}
	}
	return file, nil
}

// Put stages a path under the same name each time, so that it clears what a crash left. A lock on
// the folder, where the file system has those, keeps two writers of one path apart.
func (l *local) Put(ctx context.Context, path string, content []byte) error {
	if err := l.MakeFolder(ctx, filepath.Dir(path)); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	for errors.Is(syscall.Flock(int(folder.Fd()), syscall.LOCK_EX), syscall.EINTR) {
	}
	staging := stagedName(folder.Name(), fmt.Sprintf("%08x", crc32.Checksum([]byte(filepath.Base(path)), castagnoli)))
	if err := removeLocal(staging); err != nil {
		return err
	}
	return l.put(staging, path, content, os.Rename)
}

// put writes a file under a staging name, and has place give it its own.
func (l *local) put(staging, path string, content []byte, place func(staging, path string) error) error {
	file, err := l.create(checkpoint.FileCommitInfo{Staging: staging})
	if err != nil {
		return err
	}
	defer os.Remove(staging)
	defer file.Abandon()
	if _, err := file.Write(content); err != nil {
		return err
	}
	if _, err := file.Seal(); err != nil {
		return err
	}
	if err := place(staging, path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

// List follows a link to a file, and the path itself if it is a link, but no other link to a folder.
func (l *local) List(ctx context.Context, path string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		root := path
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			root += "/"
		}
		err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), stagedPrefix) {
				return errors.Join(err, ctx.Err())
			}
			info, err := os.Stat(name)
			switch {
			case errors.Is(err, fs.ErrNotExist): // a dangling link, or removed since
			case err != nil:
				return err
			case !info.IsDir() && !yield(Entry{Path: name, Size: info.Size(), Modified: info.ModTime(), Tag: inode(info)}, nil):
				return fs.SkipAll
			}
			return nil
		})
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

func inode(info fs.FileInfo) string {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return strconv.FormatUint(stat.Ino, 10)
	}
	return ""
}

func (l *local) Move(ctx context.Context, from, to string) error {
	l.folders.Lock()
	err := l.readyFolder(filepath.Dir(to))
	if l.folders.Unlock(); err != nil {
		return explainFull(err)
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncParents(ctx, []string{from, to})
}

func (l *local) Remove(ctx context.Context, paths []string) error {
	if err := InParallel(ctx, paths, removeLocal); err != nil {
		return err
	}
	return syncParents(ctx, paths)
}

// syncParents makes it durable that paths came or went.
func syncParents(ctx context.Context, paths []string) error {
	folders := make([]string, len(paths))
	for i, path := range paths {
		folders[i] = filepath.Dir(path)
	}
	slices.Sort(folders)
	return InParallel(ctx, slices.Compact(folders), func(folder string) error {
		if err := syncFolder(folder); !isAbsent(err) {
			return err
		}
		return nil
	})
}

func (l *local) MakeFolder(_ context.Context, path string) error {
	l.folders.Lock()
	defer l.folders.Unlock()
	return explainFull(l.makeFolder(path))
}

func (l *local) Prune(_ context.Context, path string) error {
	l.folders.Lock()
	defer l.folders.Unlock()
	var folders []string
	err := filepath.WalkDir(path+"/", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, folder := range slices.Backward(folders[1:]) {
		_ = os.Remove(folder) // fails for one that holds something
	}
	return nil
}
