"""Whether listed genes have evidence: false findings and power, beside edgeR."""
