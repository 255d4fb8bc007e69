"""kube-scheduler's JSON log at -v=10, which is the only place where it tells its scores."""

import json
import time

LOG_FLAGS = ["--logging-format=json", "-v=10"]
PATIENCE_SECONDS = 60


class SchedulerLog:
    def __init__(self, file, process):
        self._file, self._process = file, process
        self._partial = ""

    def entries(self):
        """Follow the log from where the last reader stopped."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            exited = self._process.poll() is not None
            self._partial += self._file.readline()
            if self._partial.endswith("\n"):
                line, self._partial = self._partial, ""
                if line.startswith("{"):
                    yield json.loads(line)
            elif exited:
                self._file.seek(0)
                text = self._file.read()
                raise ChildProcessError(
                    text[text.find("\npanic") :][:1500] if "\npanic" in text else text[-1500:]
                )
            else:
                time.sleep(0.002)
        raise TimeoutError("kube-scheduler did not log what was awaited")

    def about(self, pod):
        for entry in self.entries():
            subject = entry.get("preemptor") or entry.get("pod")
            if isinstance(subject, dict) and subject.get("name") == pod["metadata"]["name"]:
                yield entry

    def wait_for(self, pod, *messages):
        return next(entry for entry in self.about(pod) if entry["msg"] in messages)

    def decision(self, pod):
        """The first decision on the pod, and whether its binding has gone on to wait for volumes."""
        scores, totals, victims = {}, {}, []
        extended, node = False, ""
        for entry in self.about(pod):
            message = entry["msg"]
            if message == "Plugin scored node for pod":
                scores.setdefault(entry["node"], {})[entry["plugin"]] = entry["score"]
            elif message == "Calculated node's final score for pod":
                totals[entry["node"]] = entry["score"]
            elif message == "Extender scored node for pod":
                extended = True
            elif message in ("Successfully bound pod to node", "Trying to bind volumes for pod"):
                node = entry["node"] if isinstance(entry["node"], str) else entry["node"]["name"]
                feasible = sorted(totals) or [node]
                assert len(feasible) == entry.get("feasibleNodes", len(feasible)), entry
                found = {"outcome": "scheduled", "node": node, "feasible": feasible, "scores": scores}
                return found | ({"totals": totals} if extended else {}), message.startswith("Trying")
            elif message == "Preemptor Pod preempted victim Pod":
                node = entry["node"]
                victims.append("{namespace}/{name}".format(**entry["victim"]))
            elif message.startswith("Unable to schedule pod"):
                # With no nodes at all, the log leaves out the sentence that goes on the pod.
                found = {"message": entry.get("err", "no nodes available to schedule pods")}
                if victims:
                    return {"outcome": "preempts", "node": node, "victims": sorted(victims)} | found, False
                return {"outcome": "unschedulable"} | found, False
            elif message.startswith("Error scheduling pod"):
                return {"outcome": "error", "message": entry["err"]}, False
        raise AssertionError("the log never ends")
