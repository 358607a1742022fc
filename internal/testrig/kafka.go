package testrig

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// The one user of a Kafka's Secure listener, by PLAIN and by SCRAM-SHA-512.
const (
	KafkaUser     = "graft"
	KafkaPassword = "a-password-for-tests"
)

// Kafka is a broker that is its own controller. It makes a topic, of three partitions, when one is first used. Its methods
// are for the test's own goroutine.
type Kafka struct {
	// Addr takes plain text, and Secure takes SASL over TLS.
	Addr, Secure string
	// CA is the file of the certificate that Secure shows.
	CA string

	t      testing.TB
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

const kafkaProperties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@%[3]s
controller.listener.names=CONTROLLER
listeners=PLAIN://%[1]s,SECURE://%[2]s,CONTROLLER://%[3]s
listener.security.protocol.map=PLAIN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAIN
ssl.keystore.type=PEM
ssl.keystore.location=%[4]s/broker.pem
listener.name.secure.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[5]s="%[6]s";
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
log.dirs=%[4]s/log
log.cleaner.dedupe.buffer.size=2000000
num.partitions=3
num.network.threads=1
num.io.threads=2
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
initial.broker.registration.timeout.ms=240000
`

// StartKafka starts a broker, and waits until it serves.
func StartKafka(t testing.TB) *Kafka {
	t.Helper()
	k := &Kafka{t: t, dir: t.TempDir(), Addr: FreeAddr(t), Secure: FreeAddr(t)}
	t.Cleanup(k.Kill)
	k.certify()
	properties := k.write("server.properties", fmt.Appendf(nil, kafkaProperties, k.Addr, k.Secure, FreeAddr(t), k.dir, KafkaUser, KafkaPassword))
	out, err := k.java("kafka.tools.StorageTool", "format", "--config", properties, "--cluster-id", "Z3JhZnQtdGVzdC1rYWZrYQ",
		"--add-scram", fmt.Sprintf("SCRAM-SHA-512=[name=%s,password=%s]", KafkaUser, KafkaPassword)).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: run scripts/need.sh kafka\n%s", err, out)
	}
	k.Restart()
	return k
}

func (k *Kafka) check(err error) {
	k.t.Helper()
	if err != nil {
		k.t.Fatal(err)
	}
}

func (k *Kafka) write(name string, content []byte) string {
	path := filepath.Join(k.dir, name)
	k.check(os.WriteFile(path, content, 0o600))
	return path
}

func (k *Kafka) certify() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	k.check(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "kafka"
	public, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	k.check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	k.check(err)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public})
	k.CA = k.write("ca.pem", certificate)
	k.write("broker.pem", append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), certificate...))
}

// java prepares a JVM that is small and starts quickly.
func (k *Kafka) java(args ...string) *exec.Cmd {
	jars := filepath.Join(Root(k.t), ".tools", "kafka", "*")
	return exec.Command("java", append([]string{
		"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-XX:+UnlockDiagnosticVMOptions",
		"-XX:-BytecodeVerificationRemote", "-cp", jars,
	}, args...)...)
}

// Kill ends the broker with SIGKILL, if it runs, and waits until it is gone.
func (k *Kafka) Kill() {
	if k.cmd != nil {
		_ = k.cmd.Process.Kill()
		<-k.exited
		k.cmd = nil
	}
}

// Restart kills the broker if it runs, starts it again with the same ports and topics, and waits until it serves.
func (k *Kafka) Restart() {
	k.t.Helper()
	k.Kill()
	log, err := os.Create(filepath.Join(k.dir, "kafka.log"))
	k.check(err)
	defer log.Close()
	cmd, exited := k.java("kafka.Kafka", filepath.Join(k.dir, "server.properties")), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	k.check(cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	k.cmd, k.exited = cmd, exited
	for deadline, running := time.Now().Add(3*patience), true; ; {
		select {
		case <-exited:
			running = false
		case <-time.After(100 * time.Millisecond):
		}
		text, _ := os.ReadFile(log.Name())
		if bytes.Contains(text, []byte("Kafka Server started")) {
			return
		}
		if !running || time.Now().After(deadline) {
			k.t.Fatalf("Kafka did not start:\n%s", text[max(len(text)-4000, 0):])
		}
	}
}
