"""Speed tricks. Each stands behind one call, and the code that calls it reads without it."""
