"""`healer drill`: break a machine that was made for that, and see its workload come back."""
