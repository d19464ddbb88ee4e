# Curves and scores go to CSV files in `out`, and nothing leaves the machine.
service: csv
