name: tiny
runtime: go
