"""portkeeper under real kubelets, in a cluster with two workers and nothing else. Run through scripts/nodes."""

import json
import os
import shutil
import socket
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import images
import install
from install import OWN

from cluster import (
    SERVICES,
    Api,
    Json,
    attempt,
    control,
    get,
    has_condition,
    is_reviewed,
    kubectl,
    node_ports,
    note,
    run,
    service,
    wait_until,
    writing,
)

api: Api
PROGRAM = os.environ["PORTKEEPER"]
INSTALLS = int(os.environ.get("INSTALLS", "20"))


def setUpModule() -> None:
    global api
    socat = shutil.which("socat")
    assert socat, "socat is not installed"
    images.load("nodes.test/pause:1", "/bin/sleep", "infinity")
    images.load("nodes.test/socat:1", socat)
    images.load(f"{install.REPOSITORY}:new", PROGRAM, "serve")
    images.load(f"{install.REPOSITORY}:released", os.environ["RELEASED_PORTKEEPER"], "serve")
    api = Api()
    unittest.addModuleCleanup(api.close)


def echoes(address: str, port: int, kind: socket.SocketKind) -> bool:
    with socket.socket(socket.AF_INET, kind) as connection:
        connection.settimeout(1)
        try:
            connection.connect((address, port))
            connection.send(b"hello")
            return connection.recv(5) == b"hello"
        except OSError:
            return False


def all_nodes_ready() -> bool:
    return all(has_condition(node, "Ready") for node in get("nodes")["items"])


def import_port(name: str, port: int) -> None:
    export = json.loads(Path("tests/formats/export-1.json").read_text())
    export["nodePorts"] = [
        {
            "nodePort": port,
            "namespace": "default",
            "name": name,
            "ports": [{"port": 80, "protocol": "TCP", "targetPort": 80}],
            "retentionSeconds": 3600,
        }
    ]
    run(PROGRAM, "ports", "import", "-", stdin=json.dumps(export))


class Scenario(unittest.TestCase):
    def tearDown(self) -> None:
        install.remove_all()
        kubectl("delete pods,services --grace-period=1 --field-selector metadata.name!=kubernetes")


class Installs(Scenario):
    def test_fresh_installs_fail_no_write_and_are_in_force_when_they_return(self) -> None:
        with writing(api):
            for index in range(INSTALLS):
                name, port = f"imported-{index}", 30001 + index
                import_port(name, port)
                if index % 2:
                    install.with_kubectl()
                else:
                    install.with_helm()
                self.assertEqual(node_ports(api.create(service(name))), [port], name)
                self.assertEqual(len(install.nodes_in_use()), 2)
                if index % 2:
                    kubectl("delete -f -", install.manifest())
                else:
                    install.uninstall()
                    install.remove_all()

    def test_an_install_waits_for_endpoints_that_lag(self) -> None:
        # The controller writes 20 slices a second.
        for index in range(500):
            api.create(service(f"backlog-{index}"))
        with writing(api):
            install.with_helm("--timeout", "5m")
            api.assert_reviews()
        api.call("DELETE", f"{SERVICES}?fieldSelector=metadata.name!=kubernetes")
        wait_until("the controllers have caught up", lambda: len(get("endpointslices")["items"]) == 1, 300)

    def test_a_lone_replica_is_in_force_when_helm_returns(self) -> None:
        with writing(api):
            install.with_helm("--set", "replicas=1")
            api.assert_reviews()

    def test_an_install_out_of_reach_blocks_nothing_says_why_and_can_be_mended(self) -> None:
        with writing(api):
            command = install.helm_command("--set", "extraArgs={--listen=127.0.0.1:8443}", "--timeout", "50s")
            self.assertNotEqual(attempt(*command).returncode, 0)
            events = get(f"events {OWN} --field-selector reason=NotRegistered")["items"]
            self.assertIn("connection refused", events[0]["message"])
            install.with_helm("--set", "containerPorts.https=9443")
            api.assert_reviews()
            install.with_helm("--set", "containerPorts.https=9443,containerPorts.admin=9080,hostNetwork=true")
            api.assert_reviews()

    def test_replicas_out_of_reach_stay_unready_through_a_slow_rollout(self) -> None:
        with writing(api):
            command = install.helm_command("--set", "extraArgs={--listen=127.0.0.1:8443}", "--timeout", "20s")
            self.assertNotEqual(attempt(*command).returncode, 0)
            # As when the image is slow to arrive, the old replicas outlive the registration.
            kubectl(f'patch deployment/portkeeper {OWN} --patch {{"spec":{{"minReadySeconds":45}}}}')
            install.with_helm("--set", "containerPorts.https=9443", "--timeout", "6m")
            api.assert_reviews()

    def test_an_upgrade_from_the_last_release_keeps_its_ports(self) -> None:
        install.with_helm(released=True)
        wait_until("the release reviews", api.reviews)
        ports = node_ports(api.create(service("away")))
        api.delete("away")
        wait_until("it is reserved", lambda: '"Reserved"' in kubectl(f"get npr {ports[0]} -o json --ignore-not-found"))
        with writing(api) as writes:
            install.with_helm()
            time.sleep(8)
        self.assertEqual((writes.unreviewed, len(install.nodes_in_use())), (0, 2))
        self.assertEqual(node_ports(api.create(service("away"))), ports)

    def test_the_source_of_certificates_can_be_switched_both_ways(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            name = f"subjectAltName=DNS:portkeeper.{install.NAMESPACE}.svc"
            files = f"-keyout {folder}/key -out {folder}/certificate"
            run(*f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own -addext {name} {files}".split())
            kubectl(f"create namespace {install.NAMESPACE}")
            kubectl(f"create secret tls portkeeper-tls {OWN} --key {folder}/key --cert {folder}/certificate")
            own = ["--set", "certificates.source=secret", "--set-file", f"certificates.caBundle={folder}/certificate"]
            install.with_helm(*own)
            with writing(api) as writes:
                for flags in [[], own, []]:
                    install.with_helm(*flags)
                    time.sleep(6)
        self.assertEqual(writes.unreviewed, 0)

    def test_deleting_the_namespace_blocks_nothing(self) -> None:
        install.with_helm()
        with writing(api):
            kubectl(f"delete namespace {install.NAMESPACE}")
            install.with_helm()
            api.assert_reviews()
        kubectl(f"scale deployment/portkeeper {OWN} --replicas=0")
        wait_until("the pods are gone", lambda: not get(f"pods {OWN}")["items"])
        kubectl(f"delete namespace {install.NAMESPACE} --wait=false")
        took = wait_until("writes pass", lambda: api.call("POST", SERVICES, service("a"))[0], 30)
        note(f"with no replica up, writes passed {took:.0f} s after the deletion")


class Running(Scenario):
    def setUp(self) -> None:
        install.with_helm()

    def test_traffic_keeps_its_ports_over_recreate_and_rename(self) -> None:
        listeners = {"tcp": "TCP4-LISTEN:7000,fork", "udp": "UDP4-RECVFROM:7000,fork"}
        containers = [
            {"name": name, "image": "nodes.test/socat:1", "args": [listener, "PIPE"]}
            for name, listener in listeners.items()
        ]
        pod = {"metadata": {"name": "echo", "labels": {"app": "echo"}}, "spec": {"containers": containers}}
        api.create(pod, "/api/v1/namespaces/default/pods")

        def twins(name: str, number: int) -> Json:
            ports = [
                {"name": f"{name}-{kind}", "port": number, "targetPort": 7000, "protocol": kind.upper()}
                for kind in listeners
            ]
            return service("echo", *ports)

        port = node_ports(api.create(twins("first", 53)))[0]
        addresses = [pod["status"]["hostIP"] for pod in install.pods()]
        ways = [(address, port, kind) for address in addresses for kind in [socket.SOCK_STREAM, socket.SOCK_DGRAM]]
        wait_until("traffic flows", lambda: all(echoes(*way) for way in ways))
        for verb, manifest in [("replace --force", twins("first", 53)), ("replace", twins("second", 5353))]:
            kubectl(f"{verb} -f -", json.dumps(manifest))
            # Until kube-proxy has caught up, the old rules would answer.
            time.sleep(3)
            self.assertEqual(node_ports(get("service echo")), [port, port])
            self.assertEqual([way for way in ways if not echoes(*way)], [])

    def test_a_restart_and_a_drain_fail_no_write(self) -> None:
        node = min(install.nodes_in_use())
        self.addCleanup(kubectl, f"uncordon {node}")
        with writing(api) as writes:
            kubectl(f"rollout restart deployment/portkeeper {OWN}")
            install.roll_out()
            self.assertEqual(len(install.nodes_in_use()), 2)
            kubectl(f"drain {node} --ignore-daemonsets --timeout=2m")
            install.roll_out()
        self.assertEqual(writes.unreviewed, 0)

    def test_an_ordinary_pod_preempts_no_replica(self) -> None:
        kubectl("create priorityclass important --value=1000000")
        self.addCleanup(kubectl, "delete priorityclass important")
        before = {pod["metadata"]["uid"] for pod in install.pods()}
        node = get(f"node {min(install.nodes_in_use())}")
        whole = {"requests": {"cpu": node["status"]["allocatable"]["cpu"]}}
        spec = {
            "priorityClassName": "important",
            "containers": [{"name": "a", "image": "nodes.test/pause:1", "resources": whole}],
        }
        api.create({"metadata": {"name": "greedy"}, "spec": spec}, "/api/v1/namespaces/default/pods")
        wait_until("it is turned down", lambda: "No preemption victims" in json.dumps(get("pod greedy")), 20)
        self.assertEqual({pod["metadata"]["uid"] for pod in install.pods()}, before)

    def test_a_lost_node_fails_writes_only_until_it_is_noticed(self) -> None:
        for node in sorted(install.nodes_in_use()):
            with writing(api, may_fail=True) as writes:
                time.sleep(2)
                lost = time.monotonic()
                control("lose", node)
                try:
                    noticed = wait_until("it is noticed", lambda: not all_nodes_ready())
                    time.sleep(15)
                    api.assert_reviews()
                finally:
                    control("regain", node)
            last = max((started - lost for started, _ in writes.failed), default=0)
            note(f"{node} was noticed after {noticed:.0f} s, and the last write that failed began after {last:.0f} s")
            # Endpoints and kube-proxy follow the node's condition.
            self.assertLess(last, noticed + 2)
            self.assertEqual(writes.unreviewed, 0)
            wait_until("both replicas are back", lambda: len(install.nodes_in_use()) == 2)

    def test_a_bad_policy_is_refused_and_a_reboot_survives_one(self) -> None:
        install.with_helm("--set", "policy.rules.external-ips=deny")
        refusal = attempt(*install.helm_command("--set", "policy.mdoe=warn"))
        self.assertIn('did you mean "mode"', refusal.stderr)
        kubectl(f"rollout restart deployment/portkeeper {OWN}")
        install.roll_out()
        ports = node_ports(api.create(service("away")))
        api.delete("away")

        # Without its label, the webhook isn't asked.
        kubectl(f"label configmap portkeeper-policy {OWN} app.kubernetes.io/name-")
        run(
            "kubectl", *f"patch configmap portkeeper-policy {OWN} -p".split(), '{"data": {"policy.yaml": "mdoe: warn"}}'
        )
        control("reboot")
        took = wait_until("writes are reviewed", api.reviews, 180)
        note(f"writes were reviewed {took:.0f} s after the nodes were back")
        wait_until("both replicas are back", lambda: len(install.nodes_in_use()) == 2 and min(install.restarts()) > 0)
        self.assertIn("looking for the last good one", kubectl(f"logs deployment/portkeeper {OWN}"))
        self.assertEqual(node_ports(api.create(service("away"))), ports)
        exposed = service("exposed")
        exposed["spec"]["externalIPs"] = ["192.0.2.1"]
        self.assertIn("[external-ips]", api.call("POST", SERVICES, exposed)[1])

    def test_large_services_get_no_replica_killed(self) -> None:
        def create(index: int) -> bool:
            large = service(f"large-{index}")
            large["metadata"]["annotations"] = {"example.com/large": os.urandom(125_000).hex()}
            return is_reviewed(api.create(large))

        with ThreadPoolExecutor(4) as pool:
            self.assertTrue(all(pool.map(create, range(400))))
        with writing(api):
            install.with_helm("--set", "resources.limits.memory=128Mi")
            install.with_helm("--set", "resources.limits.memory=128Mi,policy.rules.external-ips=deny")
            # That makes the kubelet bring the ConfigMap at once.
            kubectl(f"annotate pods --all {OWN} example.com/refresh=1")
            logs = f"logs {OWN} --selector app.kubernetes.io/name=portkeeper --tail=-1"
            wait_until("both have reloaded the policy", lambda: kubectl(logs).count('"reloaded"') == 2)
            time.sleep(15)
        self.assertEqual(install.restarts(), [0, 0])
        api.call("DELETE", f"{SERVICES}?fieldSelector=metadata.name!=kubernetes")


if __name__ == "__main__":
    unittest.main(verbosity=2)
