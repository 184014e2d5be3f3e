import subprocess
import sys

sys.exit(subprocess.call(["awk", "-f", "legacy/bill.awk"]))
