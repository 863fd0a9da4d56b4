// Runs a container under crun and supervises it through cgo, as an engine that is written in Go would.
//
//	go build -o supervise-go supervise.go
//	./supervise-go BUNDLE NAME
//
// The container asks to be switched with the annotation bypass4netns=true.
package main

/*
#cgo pkg-config: bypass4netns-oci
#include <bypass4netns-oci.h>
#include <stdlib.h>
*/
import "C"

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"unsafe"
)

// supervise starts to serve the container that config describes. It returns the config to run it
// with, and a function that waits for the container's last process.
func supervise(config []byte) ([]byte, func(), error) {
	var supervisor *C.struct_b4ns_oci_supervisor
	var cause *C.char

	doneReader, doneWriter, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	text := C.CBytes(config)
	defer C.free(text)
	if C.b4ns_oci_supervisor_new((*C.char)(text), C.size_t(len(config)), nil, nil, &supervisor, &cause) < 0 {
		defer C.free(unsafe.Pointer(cause))
		return nil, nil, errors.New(C.GoString(cause))
	}
	if supervisor == nil {
		return config, func() {}, nil
	}
	config = []byte(C.GoString(C.b4ns_oci_supervisor_get_config(supervisor)))
	ended := make(chan struct{})
	go func() {
		C.b4ns_oci_supervisor_run(supervisor, C.int(doneReader.Fd()))
		C.b4ns_oci_supervisor_free(supervisor)
		doneReader.Close()
		close(ended)
	}()
	return config, func() { doneWriter.Close(); <-ended }, nil
}

func run(bundle, name string, flags []string) error {
	config, err := os.ReadFile(filepath.Join(bundle, "config.json"))
	if err != nil {
		return err
	}
	config, wait, err := supervise(config)
	if err != nil {
		return err
	}
	defer wait()
	path, err := filepath.Abs(filepath.Join(bundle, "supervised.json"))
	if err == nil {
		err = os.WriteFile(path, config, 0o600)
	}
	if err != nil {
		return err
	}
	defer os.Remove(path)
	arguments := append([]string{"run", "--bundle", bundle, "--config", path}, flags...)
	crun := exec.Command("crun", append(arguments, name)...)
	crun.Stdin, crun.Stdout, crun.Stderr = os.Stdin, os.Stdout, os.Stderr
	return crun.Run()
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: supervise-go BUNDLE NAME [FLAG OF CRUN]...")
	}
	var exit *exec.ExitError
	if err := run(os.Args[1], os.Args[2], os.Args[3:]); errors.As(err, &exit) {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		log.Fatal(err)
	}
}
