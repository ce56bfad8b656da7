// Package journal records what happens to the sandbox's nodes, as JSON lines in the order of the events.
package journal

import (
	"bytes"
	"encoding/json"
	"os"
	"sync"
	"time"
)

// Event is one line of the journal.
type Event struct {
	Time  time.Time `json:"time"`
	Node  string    `json:"node"`
	Event string    `json:"event"`
}

// Journal appends events to a file. It is safe for concurrent use, and a nil Journal records nothing.
type Journal struct {
	mu   sync.Mutex
	file *os.File
	err  error
}

// Open creates the file, or continues it.
func Open(path string) (*Journal, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	return &Journal{file: file}, nil
}

// Record appends an event. Close reports a write that failed.
func (j *Journal) Record(node, event string) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		j.err = json.NewEncoder(j.file).Encode(Event{Time: time.Now().UTC(), Node: node, Event: event})
	}
}

// Close closes the file, and returns the first error that Record met.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.file.Close(); j.err == nil {
		return err
	}
	return j.err
}

// Read returns the complete events written so far, and none when the file cannot be read.
func Read(path string) []Event {
	data, _ := os.ReadFile(path)
	var events []Event
	for line := range bytes.Lines(data) {
		var event Event
		if json.Unmarshal(line, &event) == nil {
			events = append(events, event)
		}
	}
	return events
}
