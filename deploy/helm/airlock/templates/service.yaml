apiVersion: v1
kind: Service
metadata:
  name: {{ include "airlock.name" . }}
  labels: {{- include "airlock.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "airlock.nodeLabels" . | nindent 4 }}
  ports:
    - {name: api, port: {{ int .Values.service.port }}, targetPort: api}
