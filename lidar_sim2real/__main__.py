from lidar_sim2real.cli.main import program

if __name__ == "__main__":
    program()
