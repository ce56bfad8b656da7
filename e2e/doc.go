// Package e2e holds the tests that run hk8s through the real Pulumi CLI in the sandbox.
//
// A cluster takes seconds to build, so a test builds one and changes it step by step. A name such as
// S5 marks a failure that users of similar tools have reported.
package e2e
