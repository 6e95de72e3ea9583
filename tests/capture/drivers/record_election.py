"""Record the master election of two real PTP clocks, as ``ptp_election.csv`` holds it.

    cd tests/capture/drivers && unshare -rn python record_election.py > ptp_election.csv

It needs Debian's linuxptp and iproute2. The clocks run free, so the computer's is not adjusted.
"""

import re
import subprocess
import tempfile
import time

LATER_START_S = 3
DURATION_S = 25
PERIOD_S = 0.2


def start(folder, port, priority):
    options = ["-S", "-2", "-q", "--free_running", "1", "--priority1", str(priority)]
    return subprocess.Popen(["ptp4l", "-i", port, *options, "--uds_address", f"{folder}/{port}"])


def ask(folder, port, *requests):
    command = ["pmc", "-u", "-b", "0", "-i", f"{folder}/pmc", "-s", f"{folder}/{port}", *requests]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def status(folder, port):
    # A free-running clock calls itself uncalibrated for ever, unless it is told that it is sure.
    sure = "SET SYNCHRONIZATION_UNCERTAIN_NP 0"
    said = ask(folder, port, sure, "GET PORT_DATA_SET", "GET TIME_STATUS_NP")
    state, offset = (re.search(rf"{key}\s+(\S+)", said) for key in ("portState", "master_offset"))
    return f"{state[1].title()},{offset[1]}" if state and offset else "Initializing,0"


def main():
    for words in ("add one type veth peer name two", "set one up", "set two up"):
        subprocess.run(["ip", "link", *words.split()], check=True)
    with tempfile.TemporaryDirectory() as folder:
        clocks, began_s = [start(folder, "one", 128)], time.monotonic()
        print("time_s,first_state,first_offset_ns,second_state,second_offset_ns")
        try:
            while (now_s := time.monotonic() - began_s) < DURATION_S:
                if now_s >= LATER_START_S and len(clocks) == 1:
                    clocks.append(start(folder, "two", 127))
                print(f"{now_s:.1f},{status(folder, 'one')},{status(folder, 'two')}")
                time.sleep(PERIOD_S)
        finally:
            for clock in clocks:
                clock.terminate()


if __name__ == "__main__":
    main()
