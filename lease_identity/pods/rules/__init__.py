"""What pods and workloads prove. There is no I/O, and the time is passed in."""
