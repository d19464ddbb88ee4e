import sys

from lidar_sim2real.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
