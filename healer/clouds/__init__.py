"""EC2 and Azure behind one small protocol. A cloud's SDK is imported only when it is used."""
